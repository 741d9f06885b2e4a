"""Why it is slow: idle time, collectives, rates and memory, and the findings that come from them."""
