"""Finds Python frames whose return was missed: they run past their caller, to the end of their thread."""

from collections.abc import Callable, Iterator

import numpy as np

from spanfold.model.arrays import NULL, Ints

# Batches of frames in order of start: their rows, tracks, starts and ends.
Frames = Callable[[], Iterator[tuple[Ints, Ints, Ints, Ints]]]


def outliving(frames: Frames, tracks: int) -> Ints:
    last, returned = np.full((2, tracks), NULL)
    for _, thread, _, end in frames():
        np.maximum.at(last, thread, end)
    late = [np.empty(0, np.int64)]
    for rows, thread, start, end in frames():
        closed = np.where(end < last[thread], end, NULL)
        for each in set(thread[closed == NULL].tolist()):
            mine = np.flatnonzero(thread == each)
            caller_end = np.maximum(np.maximum.accumulate(closed[mine]), returned[each])
            late.append(rows[mine][(closed[mine] == NULL) & (caller_end > start[mine])])
        np.maximum.at(returned, thread, closed)
    return np.concatenate(late)
