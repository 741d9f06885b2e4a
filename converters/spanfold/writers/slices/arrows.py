"""The arrows of a profile: launches, and flows whose two ends are at spans."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, Mask, integers, run_starts
from spanfold.model.columns import by_source, source_runs

COLUMNS = ("source_id", "id", "parent_id", "launch_id", "origin_id")


class Ends(NamedTuple):
    """Arrow ends, by row. An arrow's number is odd if it is a launch."""

    row: Ints
    arrow: Ints
    is_head: Mask


class Arrows:
    """One arrow for each pair of records, even where a flow says the same as a launch."""

    def __init__(self) -> None:
        self._pairs: dict[str, list[Ints]] = defaultdict(list)
        self._ends: dict[str, tuple[Ints, Ints]] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        for source, rows in by_source([batch]):
            for is_launch, (tail, head) in enumerate((("origin_id", "parent_id"), ("launch_id", "id"))):
                tails, heads = integers(rows[tail]), integers(rows[head])
                drawn = np.flatnonzero((tails != NULL) & (heads != NULL) & (tails != heads))
                found = tails[drawn], heads[drawn], np.full(len(drawn), is_launch)
                self._pairs[source].append(np.stack(found))

    def finish(self, with_flows: bool = True) -> None:
        """Without `with_flows`, only the launches that no flow draws are kept."""
        count = 0
        for source in list(self._pairs):
            pairs = np.concatenate(self._pairs.pop(source), axis=1)
            pairs = pairs[:, np.lexsort(pairs[::-1])]
            first = run_starts(pairs[0], pairs[1])
            pairs = pairs[:, np.roll(first, -1) if with_flows else first & (pairs[2] == 1)]
            numbers = 2 * np.arange(count + 1, count + 1 + pairs.shape[1]) + pairs[2]
            records = pairs[:2].T.ravel()
            order = np.argsort(records, kind="stable")
            self._ends[source] = records[order], numbers[order // 2] << 1 | order & 1
            count += len(numbers)

    def of(self, batch: pa.RecordBatch) -> Ends:
        found = [np.empty((2, 0), np.int64)]
        for source, run in source_runs(batch):
            if source in self._ends:
                (records, ends), ids = self._ends[source], integers(batch["id"])[run]
                low = np.searchsorted(records, ids)
                counts = np.searchsorted(records, ids, "right") - low
                places = np.repeat(low - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
                found.append(np.stack([np.repeat(np.arange(run.start, run.stop), counts), ends[places]]))
        rows, ends = np.concatenate(found, axis=1)
        return Ends(rows, ends >> 1, ends & 1 == 1)
