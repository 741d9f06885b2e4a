"""Why each device was idle, and what the host was doing in the longest waits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.analysis.base import work as device
from spanfold.analysis.summary.devices import Work
from spanfold.analysis.summary.subject import Subject, Table
from spanfold.analysis.why import tables
from spanfold.analysis.why.host import WITHIN, Wait, doings
from spanfold.model.arrays import NULL, Ints, Mask, find, integers, is_any
from spanfold.model.devices import device_work
from spanfold.support.figures import amount
from spanfold.support.shorten import shorten
from spanfold.trees.loading import Rows
from spanfold.trees.records import Records, by_source
from spanfold.trees.walks import at

CAUSES = HOST, SHORT_GAP, OTHER, UNKNOWN = ("host", "short gap", "other", "unknown")

SCHEMA = pa.schema([*tables.PLACE, *tables.ENTRY, ("longest", pa.int64()), ("longest_during", pa.string())])
WAITS = pa.schema(
    [*tables.PLACE, ("name", pa.string()), *((name, pa.int64()) for name in ("total", "start_ns", "step"))]
)

_SHORT_GAP_NS = 30_000
_WAITS_KEPT = 5
_LONGEST_NAME = 80


class Idle(NamedTuple):
    """`waits` has each device's longest gaps that the host caused, named for what the host was doing.

    `early` is the idle time among work that was launched before the recording.
    """

    causes: pa.Table
    waits: pa.Table
    early: int


@dataclass
class Gaps:
    """The gaps in the union of one device's work. The other arrays are about the work that ends each.

    Work over 0-10, 2-5, 12-20 and 90-95 µs, of which the last two were launched at 1 and at 80, leaves a
    short gap from 10 to 12, and one from 20 to 90 in which the device waited for the host.
    """

    place: dict[str, Any]
    start: Ints
    length: Ints
    step: Ints
    launch_id: Ints
    launched: Ints
    early: Mask
    # The tracks of the launches.
    threads: set[int]

    @cached_property
    def cause(self) -> Ints:
        return _cause(self.start, self.length, self.launched)


def _cause(start: Ints, length: Ints, launched: Ints) -> Ints:
    """Positions in `CAUSES`."""
    tests = {UNKNOWN: launched == NULL, HOST: launched > start, SHORT_GAP: length < _SHORT_GAP_NS}
    return np.select(list(tests.values()), list(map(CAUSES.index, tests)), CAUSES.index(OTHER))


def _between(work: Work) -> Iterator[tuple[Ints, Ints, Ints, Ints]]:
    """For each device: its work, and its gaps' starts and lengths and the work that ends each."""
    for each in np.unique(work.device).tolist():
        rows = np.flatnonzero(work.device == each)
        start, reach = work.start[rows], np.maximum.accumulate(work.end[rows])[:-1]
        before = np.flatnonzero((start[1:] > reach) & ~work.resumes[rows[1:]])
        yield rows, reach[before], start[before + 1] - reach[before], rows[before + 1]


def by_cause(work: Work, launched: Ints) -> dict[str, int]:
    """The idle time of all devices together. `launched` is when each piece of `work` was."""
    totals = np.zeros(len(CAUSES), np.int64)
    for _, start, length, after in _between(work):
        np.add.at(totals, _cause(start, length, launched[after]), length)
    return dict(zip(CAUSES, totals.tolist(), strict=True))


def _all_gaps(subject: Subject) -> list[Gaps]:
    """One scan finds the gaps and a second their launches, so that the host's spans are never held."""
    work = Rows(device_work, ("role", "relation"))
    sources = by_source(subject.profile, (*device.COLUMNS, "step"), work)
    found = {records.source_id: list(_gaps(records)) for records in sources}
    wanted = {
        source: np.unique(np.concatenate([each.launch_id for each in devices]))
        for source, devices in found.items()
        if devices
    }

    def is_launch(batch: pa.RecordBatch) -> Mask:
        hits = np.zeros(batch.num_rows, np.bool_)
        for source in wanted.keys() & set(batch["source_id"].unique().to_pylist()):
            hits |= is_any(batch["source_id"], source) & (find(wanted[source], integers(batch["id"])) >= 0)
        return hits

    for calls in by_source(subject.profile, ["start_ns"], Rows(is_launch, ("source_id", "id"))):
        for each in found[calls.source_id]:
            each.launched = at(calls.numbers("start_ns"), calls.find(each.launch_id), NULL)
            each.threads = set(np.unique(calls.numbers("track_id")).tolist())
    return sorted(
        (each for devices in found.values() for each in devices), key=lambda each: tables.by_rank(each.place)
    )


def _gaps(records: Records) -> Iterator[Gaps]:
    work, names = Work(records), tables.track_names(records)
    for rows, start, length, after in _between(work):
        step, launch = (work.records.numbers(name)[after] for name in ("step", "launch_id"))
        place = tables.place(work.records, rows[0], names.get(int(work.device[rows[0]])))
        yield Gaps(place, start, length, step, launch, np.full(len(after), NULL), work.before[after], set())


def idle(subject: Subject) -> Idle:
    device.warn_of_cut(subject.profile.header)
    devices = _all_gaps(subject)
    longest = [list(_longest_waits(each)) for each in devices]
    threads = {track for each in devices for track in each.threads}
    doing = dict(doings(subject.profile, [wait for each in longest for wait, _ in each], threads))
    causes: list[dict[str, Any]] = []
    waits: list[dict[str, Any]] = []
    for each, own in zip(devices, longest, strict=True):
        causes += [each.place | row for row in _causes(each, doing.get(own[0][0]) if own else None)]
        waits += [each.place | row | {"name": doing.get(wait, "(not recorded)")} for wait, row in own]
    waits.sort(key=lambda row: -row["total"])
    early = sum(int(each.length[each.early].sum()) for each in devices)
    return Idle(pa.Table.from_pylist(causes, SCHEMA), pa.Table.from_pylist(waits, WAITS), early)


def _causes(gaps: Gaps, during: str | None) -> list[dict[str, Any]]:
    """A row for each cause that there is. A device that was never idle has a zero for all of them."""
    whole, rows = int(gaps.length.sum()), []
    for code, name in enumerate(CAUSES):
        lengths = gaps.length[gaps.cause == code]
        total = int(lengths.sum())
        row: dict[str, Any] = {"name": name, "unit": "ns", "total": total, "calls": len(lengths)}
        if total:
            longest = {"longest": int(lengths.max()), "longest_during": during if name == HOST else None}
            rows.append(row | longest | {"share": total / whole})
        elif not whole:
            rows.append(row)
    return sorted(rows, key=lambda row: -row["total"])


def _longest_waits(gaps: Gaps) -> Iterator[tuple[Wait, dict[str, Any]]]:
    ours = np.flatnonzero(gaps.cause == CAUSES.index(HOST))
    for gap in ours[np.argsort(-gaps.length[ours], kind="stable")[:_WAITS_KEPT]].tolist():
        start, length = int(gaps.start[gap]), int(gaps.length[gap])
        wait = Wait(gaps.place["source_id"], start, start + length, int(gaps.launch_id[gap]))
        yield wait, {"total": length, "start_ns": start, "step": tables.optional(gaps.step[gap])}


def _notes(subject: Subject) -> Iterator[str]:
    causes, waits, early = subject.once(idle)
    rows = causes.to_pylist()
    several = {key: len({row[key] for row in rows}) > 1 for key in ("rank", "device")}
    if len(waits):
        yield ""
        yield "The longest waits for the host, and what it was doing:"
    for wait in waits.slice(0, _WAITS_KEPT).to_pylist():
        where = (
            several["rank"] and wait["rank"] is not None and f"rank {wait['rank']}",
            several["device"] and wait["device"],
            wait["step"] is not None and f"step {wait['step']}",
        )
        place = ", ".join(each for each in where if each)
        doing = WITHIN.join(shorten(each, _LONGEST_NAME) for each in wait["name"].split(WITHIN, 1))
        yield f"{amount(wait['total']):>11}  {place and place + ': '}{doing}"
    unknown = sum(row["total"] for row in rows if row["name"] == UNKNOWN)
    if early:
        yield f"Of the unknown time, {amount(early)} is among work launched before the recording began."
    if 2 * (unknown - early) > sum(row["total"] for row in rows):
        yield (
            "Most of the work has no recorded launch. Record the host's calls too: "
            "ProfilerActivity.CPU, nsys --trace=cuda or rocprofv3 --hip-trace."
        )


TABLE = Table(
    lambda subject: subject.once(idle).causes,
    "Idle time by cause, from each device's first work to its last",
    {
        "rank": ("rank", "place"),
        "device": ("device", "place"),
        "total": ("total", "amount"),
        "share": ("share", "share"),
        "calls": ("gaps", "count"),
        "longest": ("longest", "amount"),
    },
    "the profile has no timeline of device work; record the device too, as with ProfilerActivity.CUDA",
    notes=_notes,
)
