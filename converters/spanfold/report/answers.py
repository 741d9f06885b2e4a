"""The tables that have columns of their own, such as steps and idle time, with what their pictures need."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.database import Database, described
from spanfold.analysis.summary.figures import parts_by
from spanfold.report import pruning
from spanfold.report.pruning import Json

_SHOWN = ("device", "step", "idle", "collective", "memory")
_MOST_CURVES = 64


@dataclass(frozen=True)
class Answers:
    """`tables` and `notes` are by the key of `summary --by`, and have no empty table."""

    tables: dict[str, pa.Table]
    notes: dict[str, list[str]]
    ranks: pa.Table
    memory_over_time: pa.Table


def gather(database: Database) -> Answers:
    tables = {by: table for by in _SHOWN if len(table := database.table(by))}
    return Answers(
        tables,
        {by: list(filter(None, described(by).notes(database))) for by in tables},
        database.query("select source_id, rank, device, name, total, waiting, caused from ranks"),
        database.query("from memory_over_time"),
    )


def describe(found: Answers, limit: int) -> Json:
    """`found` with at most `limit` rows in each list."""
    described_tables = {
        by: pruning.first_rows(table, limit)
        | {
            "title": described(by).title,
            "shown": [[column, *each] for column, each in described(by).shown.items()],
            "notes": [pruning.text(each, limit) for each in found.notes[by][:limit]],
        }
        for by, table in found.tables.items()
    }
    curves = [part for _, part in parts_by(found.memory_over_time, ("source_id", "device"))]
    curves.sort(key=lambda part: -pc.max(part["allocated"]).as_py())
    # A curve is drawn whole or not at all, and counts as 64 rows.
    kept = curves[: min(limit // 64, _MOST_CURVES)]
    return described_tables | {
        "ranks": pruning.first_rows(found.ranks, limit),
        "curves": [_curve(each, limit) for each in kept],
        "omitted_curves": len(curves) - len(kept),
    }


def _curve(points: pa.Table, limit: int) -> Json:
    """Times count from the first point, as JavaScript would round those since 1970."""
    first = points.slice(0, 1).to_pylist()[0]
    return {
        "source_id": pruning.text(first["source_id"], limit),
        "rank": first["rank"],
        "device": pruning.text(first["device"], limit),
        "after_ns": [each - first["start_ns"] for each in points["start_ns"].to_pylist()],
        **points.select(["allocated", "reserved"]).to_pydict(),
    }
