"""Finds parked Python stacks, which wait through a recording and are no time spent.

A stack is parked if it stays unchanged for 99% of the time that the host was recorded, with no operator or
runtime call under it, while another thread works.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import INT64_MAX, NULL, Ints, integers, is_any, valid

_SHARE = 0.99
_FRAMES, _CALLS = ("function", "module"), ("operator", "runtime")


class Threads:
    """What one source's host threads did, gathered a batch at a time."""

    COLUMNS = ("id", "kind", "role", "basis", "track_id", "start_ns", "duration_ns", "self_ns")

    def __init__(self) -> None:
        self._first, self._last = int(INT64_MAX), int(NULL)
        self._with_frames: set[int] = set()
        self._with_calls: set[int] = set()
        # The id, track, start, length and self time of each frame that is long enough so far.
        self._long: Ints = np.empty((5, 0), np.int64)
        # Of a source that was cut: whether its rows come with counts, and the frames that have none.
        self._has_counts = False
        self._uncounted = [np.empty(0, np.int64)]

    def add(self, batch: pa.RecordBatch, was_cut: bool) -> None:
        host = is_any(batch["kind"], "span") & ~is_any(batch["basis"], "device", "cpu", "predicted")
        host &= valid(batch["start_ns"]) & valid(batch["duration_ns"])
        self._has_counts |= was_cut and batch["counted_ns"].null_count < batch.num_rows
        if not host.any():
            return
        start, length = integers(batch["start_ns"], 0), integers(batch["duration_ns"], 0)
        self._first = int(start.min(initial=self._first, where=host))
        self._last = int((start + length).max(initial=self._last, where=host))
        track, frames = integers(batch["track_id"], -1), host & is_any(batch["role"], *_FRAMES)
        self._with_calls.update(
            batch["track_id"].filter(host & is_any(batch["role"], *_CALLS)).unique().to_pylist()
        )
        self._with_frames.update(batch["track_id"].filter(frames).unique().to_pylist())
        if len(long := np.flatnonzero(frames & (length >= self._least()))):
            columns = (integers(batch["id"]), track, start, length, integers(batch["self_ns"]))
            self._long = np.hstack([self._long, [column[long] for column in columns]])
        if was_cut:
            self._uncounted.append(integers(batch["id"])[frames & ~valid(batch["counted_ns"])])

    def _least(self) -> float:
        return max(_SHARE * (self._last - self._first), 1)

    def parked(self, is_cut: bool, scan: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]) -> Ints:
        """The ascending ids of the parked frames. `scan` reads the source again."""
        if is_cut or self._has_counts:
            return np.sort(np.concatenate(self._uncounted))
        ids, track, start, length, own = self._long[:, self._long[3] >= self._least()]
        still = set(track[own >= self._least()].tolist())
        working = self._with_calls | (self._with_frames - still)
        waiting = {each for each in still if working - {each}}
        parked = np.isin(track, list(waiting))
        for batch in scan(["role", "track_id", "start_ns"]) if waiting & self._with_calls else ():
            calls = batch.filter(is_any(batch["role"], *_CALLS))
            thread, time = integers(calls["track_id"], -1), integers(calls["start_ns"])
            for each in waiting:
                times, mine = np.sort(time[thread == each]), track == each
                before, until = np.searchsorted(times, [start[mine], start[mine] + length[mine]])
                parked[mine] &= before == until
        return np.sort(ids[parked])
