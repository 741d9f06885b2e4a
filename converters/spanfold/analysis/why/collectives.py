"""Collectives, matched across ranks: how long they took, how long they waited, and for whom."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.base import work as device_work
from spanfold.analysis.base.forest import at
from spanfold.analysis.base.labels import classes
from spanfold.analysis.base.records import Floats, Records, by_source
from spanfold.analysis.summary.devices import Work
from spanfold.analysis.summary.subject import Subject, Table
from spanfold.analysis.why import messages, tables
from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.header import Header, source_title
from spanfold.support.figures import amount

COLUMNS = (*device_work.COLUMNS, "step", "op")

SCHEMA = pa.schema(
    [
        *tables.ENTRY,
        *((name, pa.int64()) for name in ("bytes", "size", "latency", "waiting", "unmatched")),
        ("bus_gb_per_s", pa.float64()),
        ("waits_for", pa.string()),
        *((name, pa.int64()) for name in ("slowest_rank", "ranks", "world_size")),
    ]
)
RANKS = pa.schema(
    [*tables.PLACE, ("name", pa.string()), *((name, pa.int64()) for name in ("total", "waiting", "caused"))]
)

# With n ranks, the busiest link carries a message this many times (n - 1) / n.
_PASSES = {messages.ALL_REDUCE: 2, messages.ALL_GATHER: 1, messages.REDUCE_SCATTER: 1, messages.ALL_TO_ALL: 1}


class Collectives(NamedTuple):
    """In `ranks`, `caused` is how long the others waited for that rank. `doubts` are sentences."""

    kinds: pa.Table
    ranks: pa.Table
    doubts: list[str]


class _Kernels(NamedTuple):
    """The communication kernels of every rank. `group` is 0 where none was recorded."""

    member: Ints
    kind: Ints
    group: Ints
    step: Ints
    called: Ints
    # Launched before the recording began.
    early: Mask
    duration: Ints
    size: Floats
    group_size: Floats


class _Gathered:
    """Keeps a few numbers for each communication kernel, so that ranks can be read one at a time."""

    def __init__(self, header: Header) -> None:
        self._titles = {source.id: source_title(source) for source in header.sources}
        self.world_size = _world_size(header)
        self.members: list[dict[str, Any]] = []
        self.kinds: dict[str | None, int] = {}
        self._groups: dict[str | None, int] = {None: 0}
        self._numbers: dict[object, int] = {}
        self.parts: list[_Kernels] = []

    def add(self, records: Records) -> None:
        work = Work(records)
        if not len(chosen := np.flatnonzero(work.communicates)):
            return
        rows, start = device_work.timed_work(records)[chosen], records.numbers("start_ns")
        kind, group, size, group_size = messages.messages(records, rows, self.world_size)
        devices, first, device = np.unique(work.device[chosen], return_index=True, return_inverse=True)
        names = tables.track_names(records)
        places = [
            tables.place(records, row, names.get(each))
            for row, each in zip(rows[first], devices.tolist(), strict=True)
        ]
        launched = at(start, records.launch[rows], NULL)
        self.parts.append(
            _Kernels(
                np.array([self._member(place, len(places)) for place in places])[device],
                np.array([self.kinds.setdefault(each, len(self.kinds)) for each in kind.texts])[kind.codes],
                np.array([self._groups.setdefault(each, len(self._groups)) for each in group.texts])[
                    group.codes
                ],
                records.numbers("step")[rows],
                np.where(launched == NULL, start[rows], launched),
                work.before[chosen],
                records.numbers("duration_ns")[rows],
                size,
                group_size,
            )
        )

    def _member(self, place: dict[str, Any], devices: int) -> int:
        """A rank's number among those present. Each device of a process counts as a rank."""
        key = (place["source_id"] if place["rank"] is None else place["rank"], place["device"])
        if key not in self._numbers:
            title = (
                self._titles[place["source_id"]]
                if len(self._titles) > 1 or place["rank"] is not None
                else None
            )
            name = ", ".join(filter(None, [title, place["device"] if devices > 1 or not title else None]))
            self._numbers[key] = len(self.members)
            self.members.append(place | {"name": name})
        return self._numbers[key]


def _world_size(header: Header) -> int | None:
    sizes = []
    for source in header.sources:
        try:
            sizes.append(int(msgspec.json.decode(source.metadata)["distributedInfo"]["world_size"]))
        except (msgspec.DecodeError, LookupError, TypeError, ValueError):
            continue
    return max(sizes, default=None)


def _match(kernels: _Kernels, point_to_point: Mask) -> Ints:
    """A number for each collective, which its kernels on all ranks share.

    A series is one kind of collective of one group in one step, and its nth is the same on every rank:
    kernels of ranks [0, 0, 1, 1, 1], in the order of their calls, get [0, 1, 0, 1, 2].
    """
    count = len(kernels.member)
    step = np.unique(kernels.step, return_inverse=True)[1]
    series, example = classes(kernels.kind, kernels.group, step)
    order = np.lexsort((kernels.called, kernels.member, series))
    firsts = np.flatnonzero(run_starts(series[order], kernels.member[order]))
    lengths = np.diff(firsts, append=count)
    nth = np.empty(count, np.int64)
    nth[order] = np.arange(count) - np.repeat(firsts, lengths)

    run = series[order[firsts]]
    starts = np.flatnonzero(run_starts(run))
    even = np.minimum.reduceat(lengths, starts) == np.maximum.reduceat(lengths, starts)
    # Where ranks have different numbers, only a step or a recorded group says that they began together.
    anchored = (kernels.step[example] != NULL) | (kernels.group[example] > 0)
    aligned = even | (anchored & (np.bincount(series, kernels.early) == 0))
    # Among more than two ranks, nothing says who sent to whom.
    aligned = np.where(point_to_point[example], even & (np.bincount(run) == 2), aligned)
    return classes(series, nth, np.where(aligned[series], 0, kernels.member + 1))[0]


def collectives(subject: Subject) -> Collectives:
    found = _Gathered(subject.profile.header)
    for records in by_source(subject.profile, COLUMNS):
        found.add(records)
    if not found.parts:
        return Collectives(SCHEMA.empty_table(), RANKS.empty_table(), [])
    kernels = _Kernels(*map(np.concatenate, zip(*found.parts, strict=True)))
    collective = _match(kernels, kernels.kind == found.kinds.get(messages.SEND_RECV, -1))
    # The kernel of the rank that came last is the shortest.
    order = np.lexsort((kernels.duration, collective))
    last = order[run_starts(collective[order])][collective]
    matched = np.bincount(collective)[collective] > 1
    waiting = kernels.duration - kernels.duration[last]

    def by_member(member: Ints, values: Ints) -> list[int]:
        sums = np.zeros(len(found.members), np.int64)
        np.add.at(sums, member, values)
        return list(sums.tolist())

    rows: list[dict[str, Any]] = []
    for kind, code in found.kinds.items():
        if (ours := kernels.kind == code).any():
            caused = by_member(kernels.member[last[ours]], waiting[ours])
            straggler = found.members[int(np.argmax(caused))] if any(caused) else {}
            rows.append(
                _figures(str(kind), kernels, ours, last[ours], found.world_size)
                | {
                    "waiting": sum(caused) if matched[ours].any() else None,
                    "unmatched": int((ours & ~matched).sum()),
                }
                | {"waits_for": straggler.get("name"), "slowest_rank": straggler.get("rank")}
                | {"ranks": len(found.members), "world_size": found.world_size}
            )
    sums = (
        by_member(kernels.member, kernels.duration),
        by_member(kernels.member, waiting),
        by_member(kernels.member[last], waiting),
    )
    ranks = [
        member | {"total": total} | ({"waiting": waited, "caused": caused} if matched.any() else {})
        for member, total, waited, caused in zip(found.members, *sums, strict=True)
    ]
    ranks.sort(key=tables.by_rank)
    rows.sort(key=lambda row: -row["total"])
    doubts = list(_doubts(found, kernels, matched, last))
    return Collectives(pa.Table.from_pylist(rows, SCHEMA), pa.Table.from_pylist(ranks, RANKS), doubts)


def _figures(kind: str, kernels: _Kernels, ours: Mask, last: Ints, world_size: int | None) -> dict[str, Any]:
    total, whole, sizes = int(kernels.duration[ours].sum()), int(kernels.duration.sum()), kernels.size[ours]
    row = {"name": kind, "unit": "ns", "total": total, "calls": int(ours.sum())}
    row |= {"share": total / whole if whole else None, "latency": int(kernels.duration[last].sum())}
    if len(sizes := sizes[~np.isnan(sizes)]):
        row |= {"bytes": int(sizes.sum()), "size": round(sizes.mean())}
    last = np.unique(last)
    members = np.nan_to_num(kernels.group_size[last], nan=world_size or np.nan)
    carried = kernels.size[last] * (
        _PASSES[kind] * (members - 1) / np.maximum(members, 1) if kind in _PASSES else 1
    )
    if latency := kernels.duration[last][~np.isnan(carried)].sum():
        row["bus_gb_per_s"] = float(np.nansum(carried) / latency)
    return row


def _doubts(found: _Gathered, kernels: _Kernels, matched: Mask, last: Ints) -> Iterator[str]:
    several = len(found.members) > 1
    if not several:
        yield "With one rank, waiting cannot be told from latency; give the traces of all ranks together."
    elif not matched.all():
        yield f"{(~matched).sum():,} of {len(matched):,} kernels match none on another rank."
    sized = ~np.isnan(kernels.size)
    if (matched & (kernels.group == 0)).any() or (sized & np.isnan(kernels.group_size)).any():
        yield "Process groups were not recorded, so all ranks are taken to be one group."
    reduces = kernels.kind == found.kinds.get(messages.ALL_REDUCE, -1)
    if unlike := len(np.unique(last[reduces & sized & sized[last] & (kernels.size != kernels.size[last])])):
        yield f"{unlike:,} matched all-reduces differ in size between ranks, so a trace may lack some."
    if not sized.any():
        yield "With no sizes there is no bandwidth. PyTorch records them with record_shapes=True."
    if (
        2 * kernels.duration[kernels.kind == found.kinds.get(messages.UNNAMED, -1)].sum()
        > kernels.duration.sum()
    ):
        yield "To name the collectives, record their calls too: nsys --trace=nvtx or rocprofv3 --rccl-trace."


def presence(kinds: pa.Table) -> str:
    """How many of the job's ranks the table is about."""
    present, job = kinds["ranks"][0].as_py(), kinds["world_size"][0].as_py()
    verb = "is" if present == 1 else "are"
    if job is None:
        return f"{present:,} {'rank' if present == 1 else 'ranks'} {verb} present, of a job of unknown size"
    return f"{present:,} of the job's {job:,} ranks {verb} present"


def _notes(subject: Subject) -> Iterator[str]:
    kinds, ranks, doubts = subject.once(collectives)
    yield f"{presence(kinds)}."
    rows = ranks.to_pylist()
    if waiting := sum(row["waiting"] or 0 for row in rows):
        late = max(rows, key=lambda row: row["caused"])
        yield f"The others wait most for {late['name']}: {amount(late['caused'])} of {amount(waiting)}."
    yield from doubts


TABLE = Table(
    lambda subject: subject.once(collectives).kinds,
    "Collectives, summed over ranks",
    {
        "total": ("total", "amount"),
        "share": ("share", "share"),
        "calls": ("calls", "count"),
        "size": ("mean size", "size"),
        "latency": ("latency", "amount"),
        "waiting": ("waiting", "amount"),
        "bus_gb_per_s": ("bus GB/s", "number"),
        "waits_for": ("waits for", "text"),
    },
    "the profile has no collectives on a device; record the device on each rank of a distributed job",
    notes=_notes,
)
