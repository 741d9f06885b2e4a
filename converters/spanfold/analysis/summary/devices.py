"""How each device spent the time from its first work to its last."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from spanfold.analysis.base.work import device_of, launched_before, resumes, timed_work
from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.nesting import by_group
from spanfold.producers.kernels import is_communication, is_copy
from spanfold.trees.labels import classes
from spanfold.trees.records import Records

TIMES = ("window_ns", "busy_ns", "idle_ns", "compute_ns", "communication_ns", "exposed_communication_ns")
SCHEMA = pa.schema(
    [
        ("source_id", pa.string()),
        ("rank", pa.int32()),
        ("device", pa.string()),
        *((name, pa.int64()) for name in (*TIMES, "before_recording_ns")),
        ("name", pa.string()),
        ("total", pa.int64()),
    ]
)


class Work:
    """The device work among some records, in order of start."""

    def __init__(self, records: Records) -> None:
        self.records = work = records.take(timed_work(records))
        self.start = work.numbers("start_ns")
        self.end = self.start + work.numbers("duration_ns")
        self.device = device_of(work)
        self.before, self.resumes = launched_before(work), resumes(work)
        name = work.labels("name")
        self.copies = np.zeros(len(work), np.bool_)
        for role in filter(None, work.role.texts):
            self.copies |= work.role.among(role) & np.array(is_copy(name.texts, role))[name.codes]
        self.communicates = np.array(is_communication(name.texts))[name.codes] & ~self.copies

    def times(self, part: Ints) -> dict[str, Ints]:
        """`TIMES` for each part of the work, where parts are numbered from 0 and none is empty.

        `work_ns` is the sum of the lengths of all but collectives, which are as long as they wait.
        """
        order = by_group(part)
        part, start, end = part[order], self.start[order], self.end[order]
        firsts = np.flatnonzero(run_starts(part))

        def covered(chosen: Mask) -> Ints:
            rows = np.flatnonzero(chosen[order])
            return _unions(part[rows], start[rows], end[rows], len(firsts))

        last = np.maximum.reduceat(end, firsts)
        window = last - start[firsts]
        for row in np.flatnonzero(self.resumes[order] & ~run_starts(part)).tolist():
            window[part[row]] -= max(start[row] - end[firsts[part[row]] : row].max(), 0)
        busy, compute = covered(np.ones(len(part), np.bool_)), covered(~self.communicates & ~self.copies)
        times = (
            window,
            busy,
            window - busy,
            compute,
            covered(self.communicates),
            covered(~self.copies) - compute,
        )
        return dict(zip(TIMES, times, strict=True)) | {
            "end_ns": last,
            "before_recording_ns": covered(self.before),
            "work_ns": np.add.reduceat((end - start) * ~self.communicates[order], firsts),
        }

    def parts(self, *keys: Ints | Mask) -> Iterator[tuple[int, dict[str, Any]]]:
        """For each device and value of `keys`, the first piece of its work, and its place and times."""
        if not len(self.start):
            return
        part, example = classes(self.device, *keys)
        names = {each.id: each.name for each in self.records.header.tracks}
        source, rank = self.records.labels("source_id"), self.records.numbers("rank")
        times = {name: each.tolist() for name, each in self.times(part).items()}
        for number in np.argsort(self.device[example], kind="stable").tolist():
            row = int(example[number])
            place = {
                "source_id": source.texts[source.codes[row]],
                "rank": None if rank[row] == NULL else int(rank[row]),
                "device": names.get(int(self.device[row])),
            }
            yield row, place | {name: each[number] for name, each in times.items()}


def _unions(part: Ints, start: Ints, end: Ints, parts: int) -> Ints:
    """The time that at least one of each part's intervals covers. They come by part and then by start."""
    found = np.zeros(parts, np.int64)
    firsts = np.flatnonzero(run_starts(part)).tolist()
    for first, last in zip(firsts, [*firsts[1:], len(part)], strict=False):
        reach = np.maximum.accumulate(end[first:last])
        found[part[first]] = (
            reach[-1] - start[first] - np.maximum(start[first + 1 : last] - reach[:-1], 0).sum()
        )
    return found
