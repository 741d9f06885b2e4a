"""The nodes of a profile that vLLM has already attributed."""

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.layerwise.names import decoded
from spanfold.analysis.layerwise.nodes import node_table
from spanfold.analysis.layerwise.records import Records
from spanfold.readers.numbers import US, nanoseconds


class _Entry(msgspec.Struct):
    cpu_time_us: float | None = None
    trace: str | None = None


class TotalNodes:
    def __init__(self, records: Records) -> None:
        self._totals = records.take(records.where("kind", "total"))
        self.args_rows = self._totals.numbers("row")

    def table(self, args: pa.ChunkedArray) -> pa.Table:
        totals = self._totals
        entries = [decoded(text, _Entry) for text in args.to_pylist()]
        parent = totals.find(totals.numbers("parent_id"))
        return node_table(
            len(totals),
            parent=np.where(parent < np.arange(len(totals)), parent, -1),
            cpu_ns=[nanoseconds(each.cpu_time_us, US) if each.cpu_time_us else None for each in entries],
            device_ns=totals.batch["duration_ns"],
            trace=[each.trace or None for each in entries],
            **{name: totals.batch[name] for name in ("name", "role", "calls", "layer", "step", "source_id")},
        )
