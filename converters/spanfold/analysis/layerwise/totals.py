"""The nodes of a profile that vLLM has already attributed."""

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.layerwise.names import decoded
from spanfold.analysis.layerwise.nodes import node_table
from spanfold.readers.text.numbers import US, nanoseconds
from spanfold.trees.records import Records


class _Entry(msgspec.Struct):
    cpu_time_us: float | None = None
    trace: str | None = None


def total_nodes(records: Records) -> pa.Table:
    totals = records.take(records.labels("kind").among("total"))
    entries = [decoded(text, _Entry) for text in totals.args(np.arange(len(totals))).to_pylist()]
    return node_table(
        len(totals),
        parent=totals.parent,
        cpu_ns=[nanoseconds(each.cpu_time_us, US) if each.cpu_time_us else None for each in entries],
        device_ns=totals.arrow("duration_ns"),
        trace=[each.trace or None for each in entries],
        **{name: totals.arrow(name) for name in ("name", "role", "calls", "layer", "step", "source_id")},
    )
