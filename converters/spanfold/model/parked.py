"""Finds parked Python stacks, which wait through a recording and are no time spent.

A stack is parked if it stays unchanged for 99% of the time that the host was recorded, with no operator or
runtime call under it, while another thread works.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, Rows, integers, is_any, run_starts, valid

_SHARE = 0.99
FRAMES, _CALLS = ("function", "module"), ("operator", "runtime")


def on_host(rows: Rows) -> Mask:
    return is_any(rows["kind"], "span") & ~is_any(rows["basis"], "device", "cpu", "predicted")


def may_be_parked(longest_span: int, most_frame_time: int) -> bool:
    """From a source's longest span on the host, and the most self time of any frame."""
    return most_frame_time >= max(_SHARE * longest_span, 1)


class Threads:
    """What one source's host threads did, gathered a batch at a time."""

    COLUMNS = ("id", "kind", "role", "basis", "track_id", "start_ns", "duration_ns", "self_ns")

    def __init__(self) -> None:
        self._first, self._last = int(INT64_MAX), int(NULL)
        self._with_frames: set[int] = set()
        self._with_calls: set[int] = set()
        # The id, track, start, length, self time and former count of each frame that is long enough so far.
        self._long: Ints = np.empty((6, 0), np.int64)
        self._has_counts = False

    def add(self, batch: pa.RecordBatch, was_cut: bool) -> None:
        """The rows of a source that `was_cut` have the `counted_ns` from before, or only nulls."""
        before = batch["counted_ns"] if was_cut else pa.nulls(batch.num_rows, pa.int64())
        self._has_counts |= before.null_count < batch.num_rows
        host = on_host(batch) & valid(batch["start_ns"]) & valid(batch["duration_ns"])
        if not host.any():
            return
        start, length = integers(batch["start_ns"], 0), integers(batch["duration_ns"], 0)
        self._first = min(self._first, int(start[host].min()))
        self._last = max(self._last, int((start + length)[host].max()))
        track, frames = integers(batch["track_id"], -1), host & is_any(batch["role"], *FRAMES)
        self._with_calls |= _distinct(track[host & is_any(batch["role"], *_CALLS)])
        self._with_frames |= _distinct(track[frames])
        if len(long := np.flatnonzero(frames & (length >= self._least()))):
            columns = (
                integers(batch["id"]),
                track,
                start,
                length,
                integers(batch["self_ns"]),
                integers(before),
            )
            self._long = np.hstack([self._long, [column[long] for column in columns]])

    def _least(self) -> float:
        return max(_SHARE * (self._last - self._first), 1)

    def parked(
        self, is_cut: bool, of_steps: bool, scan: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
    ) -> Ints:
        """The ascending ids of the parked frames. `scan` reads the source again."""
        ids, track, start, length, own, before = self._long[:, self._long[3] >= self._least()]
        if is_cut or self._has_counts:  # a cut never changes what is parked
            return np.sort(ids[before == NULL])
        if of_steps:  # each frame that such a cut keeps began in a step, and so not with the recording
            return np.empty(0, np.int64)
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


def _distinct(tracks: Ints) -> set[int]:
    return set(np.unique(tracks[run_starts(tracks)]).tolist())
