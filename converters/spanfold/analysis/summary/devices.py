"""How each device spent the time from its first work to its last."""

import numpy as np
import pyarrow as pa

from spanfold.analysis.base.labels import classes
from spanfold.analysis.base.records import Records
from spanfold.analysis.summary.groups import built_in, matches
from spanfold.model.arrays import NULL, Ints
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.nesting import by_group

COLUMNS = ("start_ns", "duration_ns", "name", "parent_id", "relation", "basis")
_TIMES = ("window_ns", "busy_ns", "idle_ns", "compute_ns", "communication_ns", "exposed_communication_ns")
SCHEMA = pa.schema(
    [
        ("source_id", pa.string()),
        ("rank", pa.int32()),
        ("device", pa.string()),
        *((name, pa.int64()) for name in _TIMES),
    ]
)


def devices(records: Records) -> pa.Table:
    start, length, track = map(records.numbers, ("start_ns", "duration_ns", "track_id"))
    timed = records.span & (start != NULL) & (length != NULL) & (track != NULL)
    work = np.flatnonzero(timed & records.role.among(*DEVICE_WORK) & ~records.aside.present)
    work = work[np.argsort(start[work], kind="stable")]
    name = records.labels("name")
    # Accelerators other than GPUs give all their work one category, so only its name tells a copy.
    named_copy = matches(name, built_in().patterns["copy"])[name.codes]
    copies = records.role.among("copy") | (records.role.among("device") & named_copy)
    communicates = matches(name, built_in().patterns["communication"])[name.codes] & ~copies
    computes = ~communicates & ~copies

    tracks = {each.id: each for each in records.header.tracks}
    numbers, example = classes(track[work])
    owners = [tracks[each].parent_id if each in tracks else None for each in track[work][example].tolist()]
    device = np.where([each is None for each in owners], track[work][example], [each or 0 for each in owners])
    position, first = classes(device[numbers].astype(np.int64))

    def covered(rows: Ints) -> int:
        return _union(start[rows], start[rows] + length[rows])

    found = []
    split = np.split(work[by_group(position)], np.cumsum(np.bincount(position))[:-1])
    for rows, process in zip(split, device[numbers[first]].tolist(), strict=False):
        window = int((start[rows] + length[rows]).max() - start[rows[0]])
        busy, compute = covered(rows), covered(rows[computes[rows]])
        exposed = covered(rows[~copies[rows]]) - compute
        times = (window, busy, window - busy, compute, covered(rows[communicates[rows]]), exposed)
        rank = int(records.numbers("rank")[rows[0]])
        row = {
            "source_id": records.labels("source_id").take(rows[:1]).tolist()[0],
            "rank": None if rank == NULL else rank,
            "device": tracks[process].name if process in tracks else None,
        }
        found.append(((rank, process), row | dict(zip(_TIMES, times, strict=True))))
    return pa.Table.from_pylist([row for _, row in sorted(found, key=lambda each: each[0])], SCHEMA)


def _union(start: Ints, end: Ints) -> int:
    """The time that at least one of the intervals covers. They come in order of start."""
    reach = np.maximum.accumulate(end)
    return int((reach - np.maximum(start, np.concatenate([start[:1], reach[:-1]]))).sum())
