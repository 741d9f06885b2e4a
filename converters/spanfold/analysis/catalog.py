"""Every choice of `--by`. It imports nothing, so that `--help` is quick.

To add a table, write its query in `sql/by_NAME.sql` and its wording in `tables/by_NAME.py`, and list it here.
The command, Python, `diff` and the report all go by this list.
"""

# Sums of records, which `summary.flat.key_for` defines.
KEYS = ("name", "category", "op", "shape", "group", "block", "kind", "layer")

# Tables with columns of their own, in the report's order, and whether `diff` can sum their `total` by `name`.
TABLES = {
    "run": False,
    "benchmark": False,
    "device": False,
    "step": False,
    "pass": True,
    "idle": True,
    "sync": True,
    "line": True,
    "collective": True,
    "memory": False,
    "lane": False,
}

SUMMARY = (*KEYS, "module", *TABLES)
DIFF = ("path", *KEYS, *filter(TABLES.get, TABLES))
GATES = ("auto", "elapsed", "sums")
