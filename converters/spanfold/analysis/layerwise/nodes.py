"""The table of nodes that both trees are made from."""

from typing import Any

import pyarrow as pa

TIMES = ("cpu_ns", "device_ns", "backward_cpu_ns", "backward_device_ns")

# `parent` is a row of the same table, or -1. Times include those of descendants.
NODES = pa.schema(
    [
        ("parent", pa.int64()),
        ("name", pa.string()),
        ("path", pa.string()),
        ("role", pa.string()),
        ("calls", pa.int64()),
        *((name, pa.int64()) for name in TIMES),
        ("trace", pa.string()),
        ("layer", pa.int64()),
        ("step", pa.int64()),
        ("source_id", pa.string()),
    ]
)


def node_table(rows: int, **columns: Any) -> pa.Table:
    """Nodes from lists or arrays. A column that is left out is null."""
    return pa.table({name: columns.get(name, pa.nulls(rows)) for name in NODES.names}).cast(NODES)
