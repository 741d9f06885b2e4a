"""The codes of the stored warnings that decide what can be judged."""

# Part of the recording is missing, and what is left may look faster than the whole.
INCOMPLETE = (
    *("cut-short", "cut-start", "kt-cut-table", "qnn-incomplete-call"),
    *("event-cap", "packets-lost", "state-lost", "records-missing"),
)
CACHED_TOKENS = "ollama-cached-tokens"
DROPPED_BENCHMARK = "dropped-benchmark"
