"""Every choice of `--by`. It imports nothing, so that `--help` is quick.

To add a table, define `TABLE`, a `summary.subject.Table`, in a module, and name the module here.
"""

# Sums of records, which `summary.tables.key_for` defines.
KEYS = ("name", "category", "op", "shape", "group", "block", "kind", "layer")

# Tables with columns of their own, and the module under `spanfold.analysis` that makes each.
TABLES = {
    "step": "steps.table",
    "device": "summary.devices",
    "lane": "summary.lanes",
    "idle": "why.idle",
    "collective": "why.collectives",
    "memory": "why.memory",
}

SUMMARY = (*KEYS, "module", *TABLES)
# Of `TABLES`, `diff` takes those whose `total`, in nanoseconds, can be summed by `name`.
DIFF = ("path", *KEYS, "idle", "collective")
