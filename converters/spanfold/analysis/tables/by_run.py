"""Each run: what it was, and how fast."""

from spanfold.analysis.tables import Table

TABLE = Table(
    "Runs",
    {
        "labels": ("labels", "labels"),
        "producer": ("producer", "place"),
        "device": ("device", "text"),
        "model": ("model", "text"),
        "total": ("measured", "amount"),
        "step_ns": ("median step", "amount"),
        "step_name": ("of", "text"),
        "tokens_per_s": ("tokens/s", "number"),
        "prefill_tokens_per_s": ("prefill tokens/s", "number"),
        "decode_tokens_per_s": ("decode tokens/s", "number"),
        "idle_share": ("idle", "share"),
    },
    "the profile has no runs",
    shows_idle=True,
)
