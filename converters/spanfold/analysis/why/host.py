"""Names what the host was doing while a device waited for it."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Mask, integers, is_any
from spanfold.model.profile import Profile
from spanfold.trees.loading import Rows
from spanfold.trees.records import Records, by_source

WITHIN = " > "

_COLUMNS = ("parent_id", "relation", "name", "start_ns", "duration_ns")
# These say which part of the program a frame or an API call is in.
_TELLING = ("annotation", "module", "operator")


class Wait(NamedTuple):
    """A gap that ended with work from the call whose id is `launch`."""

    source_id: str
    begin: int
    end: int
    launch: int


def doings(profile: Profile, waits: Sequence[Wait], threads: Collection[int]) -> Iterator[tuple[Wait, str]]:
    """Only `threads`, the tracks that launch work, are looked at: the others mostly sleep."""
    of_source: dict[str, list[Wait]] = {}
    for wait in waits:
        of_source.setdefault(wait.source_id, []).append(wait)

    def during_waits(batch: pa.RecordBatch) -> Mask:
        start, ids = integers(batch["start_ns"]), integers(batch["id"])
        end, found = start + integers(batch["duration_ns"], 0), np.zeros(len(start), np.bool_)
        for source in batch["source_id"].unique().to_pylist():
            ours = is_any(batch["source_id"], source)
            for wait in of_source.get(source, ()):
                found |= ours & (((start < wait.end) & (end > wait.begin)) | (ids == wait.launch))
        found &= np.isin(integers(batch["track_id"]), list(threads)) & (start != NULL)
        return found & is_any(batch["kind"], "span")

    rows = Rows(during_waits, ("kind", "source_id", "id", "track_id", "start_ns", "duration_ns"))
    for records in by_source(profile, _COLUMNS, rows) if waits else ():
        yield from ((wait, _doing(records, wait)) for wait in of_source[records.source_id])


def _doing(records: Records, wait: Wait) -> str:
    """The innermost span that covers half of the wait, best of all on the thread of its launch.

    Failing that, the name whose outermost spans cover the most.
    """
    start, length = records.numbers("start_ns"), records.numbers("duration_ns", 0)
    covered = np.maximum(np.minimum(start + length, wait.end) - np.maximum(start, wait.begin), 0)
    covered[records.role.among("step", "recording") | records.labels("relation").among("overlap")] = 0
    track, name = records.numbers("track_id"), records.labels("name")
    [launch] = records.find(np.array([wait.launch]))
    if len(long := np.flatnonzero(2 * covered >= wait.end - wait.begin)):
        order = np.lexsort((-long, length[long], track[long] != track[launch]))
        return _in_context(records, int(long[order[0]]))
    sums = np.bincount(name.codes, covered * (np.append(covered, 0)[records.parent] == 0))
    if 2 * sums.sum() < wait.end - wait.begin:
        return f"(not recorded), then {_in_context(records, int(launch))}"
    return f"short calls, above all {name.texts[int(sums.argmax())]}"


def _in_context(records: Records, row: int) -> str:
    """The row's name, after that of the closest annotation, module or operator if it is none itself."""
    role, above = records.role, row
    while above >= 0 and role.texts[role.codes[above]] not in _TELLING:
        above = int(records.parent[above])
    path = records.labels("name").take(np.array(list(dict.fromkeys([above, row]))))
    return WITHIN.join(filter(None, path.tolist())) or "(no name)"
