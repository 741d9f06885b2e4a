"""Collectives, matched across ranks: how long they took, how long they waited, and for whom."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.analysis.database import Database
from spanfold.analysis.tables import Finding, Table
from spanfold.analysis.tables.wording import NOTABLE, devices, rounded
from spanfold.analysis.why import messages, tables
from spanfold.analysis.why.matching import COLUMNS, Gathered, Kernels, match
from spanfold.model.arrays import Ints, Mask, run_starts
from spanfold.support.figures import amount
from spanfold.trees.records import by_source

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

_NOTABLE_WAITING = NOTABLE / 2
# A rank is named if the others waited for it this many times as long as for any other.
_STRAGGLER = 2
# With n ranks, the busiest link carries a message this many times (n - 1) / n.
_PASSES = {messages.ALL_REDUCE: 2, messages.ALL_GATHER: 1, messages.REDUCE_SCATTER: 1, messages.ALL_TO_ALL: 1}


class Collectives(NamedTuple):
    """In `ranks`, `caused` is how long the others waited for that rank. `doubts` are sentences."""

    kinds: pa.Table
    ranks: pa.Table
    doubts: list[str]


def collectives(database: Database) -> Collectives:
    found = Gathered(database.profile.header)
    for records in by_source(database.profile, COLUMNS):
        found.add(records)
    if not found.parts:
        return Collectives(SCHEMA.empty_table(), RANKS.empty_table(), [])
    kernels = Kernels(*map(np.concatenate, zip(*found.parts, strict=True)))
    collective = match(kernels, found.kinds)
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
            # A kernel with no partner may have spent any part of its time waiting.
            timed = ours & matched if matched[ours].any() else ours
            across_ranks = {
                "waiting": sum(caused) if matched[ours].any() else None,
                "unmatched": int((ours & ~matched).sum()),
                "waits_for": straggler.get("name"),
                "slowest_rank": straggler.get("rank"),
                "ranks": len(found.members),
                "world_size": found.world_size,
            }
            rows.append(
                _figures(str(kind), kernels, ours, last)
                | {"bus_gb_per_s": _bus_rate(str(kind), kernels, timed, last, found.world_size)}
                | across_ranks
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
    doubts = list(_doubts(found, kernels, matched))
    return Collectives(pa.Table.from_pylist(rows, SCHEMA), pa.Table.from_pylist(ranks, RANKS), doubts)


def _figures(kind: str, kernels: Kernels, ours: Mask, last: Ints) -> dict[str, Any]:
    total, whole, sizes = int(kernels.duration[ours].sum()), int(kernels.duration.sum()), kernels.size[ours]
    row = {"name": kind, "unit": "ns", "total": total, "calls": int(ours.sum())}
    row |= {"share": total / whole if whole else None, "latency": int(kernels.duration[last[ours]].sum())}
    if len(sizes := sizes[~np.isnan(sizes)]):
        row |= {"bytes": int(sizes.sum()), "size": round(sizes.mean())}
    return row


def _bus_rate(kind: str, kernels: Kernels, ours: Mask, last: Ints, world_size: int | None) -> float | None:
    last, collective = np.unique(last[ours], return_inverse=True)
    largest = np.full(len(last), np.nan)  # ranks send different amounts in an all-to-all
    np.fmax.at(largest, collective, kernels.size[ours])
    members = np.nan_to_num(kernels.group_size[last], nan=world_size or np.nan)
    carried = largest * (_PASSES[kind] * (members - 1) / np.maximum(members, 1) if kind in _PASSES else 1)
    latency = kernels.duration[last][~np.isnan(carried)].sum()
    return float(np.nansum(carried) / latency) if latency else None


def _doubts(found: Gathered, kernels: Kernels, matched: Mask) -> Iterator[str]:
    if len(found.members) == 1:
        yield "With one rank, waiting cannot be told from latency; give the traces of all ranks together."
    elif not matched.all():
        yield (
            f"{(~matched).sum():,} of {len(matched):,} kernels match none on another rank, "
            "and all their time counts as latency."
        )
    sized = ~np.isnan(kernels.size)
    if (matched & (kernels.group == 0)).any() or (sized & np.isnan(kernels.group_size)).any():
        yield "Process groups were not recorded, so all ranks are taken to be one group."
    if not sized.any():
        yield "With no sizes there is no bandwidth. They are read only from PyTorch, with record_shapes=True."
    unnamed = kernels.kind == found.kinds.get(messages.UNNAMED, -1)
    if 2 * kernels.duration[unnamed].sum() > kernels.duration.sum():
        yield "To name the collectives, record their calls too: nsys --trace=nvtx or rocprofv3 --rccl-trace."


def presence(kinds: pa.Table) -> str:
    """How many of the job's ranks the table is about."""
    present, job = kinds["ranks"][0].as_py(), kinds["world_size"][0].as_py()
    verb = "is" if present == 1 else "are"
    if job is None:
        return f"{present:,} {'rank' if present == 1 else 'ranks'} {verb} present, of a job of unknown size"
    return f"{present:,} of the job's {job:,} ranks {verb} present"


def _findings(database: Database) -> Iterator[Finding]:
    window, _, number, time = database.once(devices)
    rows = database.rows("from by_device") if window else []
    if rows and (exposed := sum(row["exposed_communication_ns"] for row in rows)) >= NOTABLE * window:
        yield Finding(
            exposed, f"Communication ran with no computation beside it {rounded(exposed / window)} of {time}."
        )
    if not rows or number < 2 or sum(row["communication_ns"] for row in rows) < _NOTABLE_WAITING * window:
        return
    kinds, ranks, _ = database.once(collectives)
    caused = sorted(((row["caused"] or 0, row["name"]) for row in ranks.to_pylist()), reverse=True)
    if (waiting := sum(each for each, _ in caused)) >= _NOTABLE_WAITING * window:
        text = f"Ranks waited in collectives {rounded(waiting / window)} of {time}"
        if caused[0][0] >= max(_STRAGGLER * caused[1][0], waiting / 2):
            text += f", mostly for {caused[0][1]}"
        yield Finding(waiting, f"{text} ({presence(kinds)}).")


def _notes(database: Database) -> Iterator[str]:
    kinds, ranks, doubts = database.once(collectives)
    yield f"{presence(kinds)}."
    rows = ranks.to_pylist()
    if waiting := sum(row["waiting"] or 0 for row in rows):
        late = max(rows, key=lambda row: row["caused"])
        yield f"The others wait most for {late['name']}: {amount(late['caused'])} of {amount(waiting)}."
    yield from doubts


TABLE = Table(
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
    _findings,
    _notes,
    make=lambda database: database.once(collectives).kinds,
)
