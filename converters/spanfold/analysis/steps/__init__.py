"""Steps: `marking` makes a span the step, `survey` measures each, and `table` shows them."""
