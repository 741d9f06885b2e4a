"""`summary --by lane`: how evenly parallel branches, such as KTransformers' `tp.N`, share their work."""

import re
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import pyarrow as pa

from spanfold.analysis.summary import figures, tables
from spanfold.analysis.summary.groups import built_in
from spanfold.analysis.summary.subject import Subject, Table
from spanfold.support.figures import amount

SCHEMA = pa.schema(
    [
        *figures.SECTION[:3],
        ("name", pa.string()),
        *((name, pa.float64()) for name in ("total", "over_mean")),
        ("stage", pa.string()),
        ("stage_over_mean", pa.float64()),
    ]
)
_NUMBER = re.compile(r"\d+")
_WORTH_SAYING = 0.05


def lane_table(subject: Subject) -> pa.Table:
    """Lanes are compared with those whose names differ from theirs only in a number."""
    records = subject.records
    if not records.lane.present.any():
        return SCHEMA.empty_table()
    table = tables.table(records, tables.key_for(records, "name", built_in(), None), self_only=True)
    families: dict[tuple[str, ...], dict[str, dict[str, float]]] = {}
    for (*section, lane), part in figures.parts_by(table, [name for name, _ in figures.SECTION]):
        if lane is not None:
            stages = dict(zip(part["name"].to_pylist(), part["self"].to_pylist(), strict=True))
            families.setdefault((*section, _NUMBER.sub("", lane)), {})[lane] = stages
    rows = [
        dict(zip(SCHEMA.names[:3], key, strict=False)) | _compared(lane, lanes)
        for key, lanes in families.items()
        for lane in lanes
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def _compared(lane: str, lanes: dict[str, dict[str, float]]) -> dict[str, Any]:
    total, mean = sum(lanes[lane].values()), fmean(sum(each.values()) for each in lanes.values())
    row: dict[str, Any] = {"name": lane, "total": total}
    if len(lanes) > 1 and mean:
        row["over_mean"] = total / mean - 1
    if total > mean:
        excess = {
            stage: own - fmean(each.get(stage, 0) for each in lanes.values())
            for stage, own in lanes[lane].items()
        }
        stage = max(excess, key=excess.__getitem__)
        row |= {"stage": stage, "stage_over_mean": excess[stage]}
    return row


def imbalance(subject: Subject) -> Iterator[tuple[str, float]]:
    """A sentence on the slowest lane, if it is notably slow, and how far it is over the mean."""
    rows = [row for row in subject.table("lane").to_pylist() if (row["over_mean"] or 0) >= _WORTH_SAYING]
    if row := max(rows, key=lambda row: row["over_mean"], default=None):
        yield (
            f"The lanes are uneven: {row['name']} took {row['over_mean']:.1%} more than their mean, "
            f"most of all in {row['stage']} (+{amount(row['stage_over_mean'], row['unit'])}).",
            row["total"] * row["over_mean"] / (1 + row["over_mean"]),
        )


TABLE = Table(
    lane_table,
    "Lanes that run side by side",
    {"basis": ("basis", "place"), "total": ("total", "amount"), "over_mean": ("over the mean", "share")},
    "the profile has no branches that run in parallel, as KTransformers' tp.N do",
    notes=lambda subject: (text for text, _ in imbalance(subject)),
)
