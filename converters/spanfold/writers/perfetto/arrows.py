"""The arrows of a profile: launches, and flows whose two ends are at spans."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, integers, run_starts

COLUMNS = ("source_id", "id", "parent_id", "launch_id", "origin_id")


class Arrows:
    """Each arrow has an id of its own, on both of its slices, so none is lost when clocks disagree."""

    def __init__(self) -> None:
        self._pairs: dict[str, list[Ints]] = defaultdict(list)
        self._ends: dict[str, tuple[Ints, Ints]] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        for tail, head in (("launch_id", "id"), ("origin_id", "parent_id")):
            if batch[tail].null_count < batch.num_rows:
                pairs = np.stack([integers(batch[tail]), integers(batch[head])])
                drawn = (pairs != NULL).all(axis=0) & (pairs[0] != pairs[1])
                for code, source in enumerate(batch["source_id"].dictionary.to_pylist()):
                    self._pairs[source].append(
                        pairs[:, drawn & (integers(batch["source_id"].indices) == code)]
                    )

    def finish(self) -> None:
        count = 0
        for source in list(self._pairs):
            pairs = np.concatenate(self._pairs.pop(source), axis=1)
            pairs = pairs[:, np.lexsort(pairs[::-1])]
            records = pairs[:, run_starts(*pairs)].T.ravel()
            order = np.argsort(records, kind="stable")
            self._ends[source] = records[order], order // 2 + count + 1
            count += len(records) // 2

    def of(self, batch: pa.RecordBatch) -> tuple[Ints, Ints]:
        """The row and the arrow id of every arrow end in a batch, by row."""
        found = [np.empty((2, 0), np.int64)]
        for code, source in enumerate(batch["source_id"].dictionary.to_pylist()):
            if source in self._ends:
                records, arrows = self._ends[source]
                rows = np.flatnonzero(integers(batch["source_id"].indices) == code)
                ids = integers(batch["id"])[rows]
                low = np.searchsorted(records, ids)
                counts = np.searchsorted(records, ids, "right") - low
                places = np.repeat(low - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
                found.append(np.stack([np.repeat(rows, counts), arrows[places]]))
        ends = np.concatenate(found, axis=1)
        order = np.argsort(ends[0], kind="stable")
        return ends[0][order], ends[1][order]
