"""Each of the catalog's tables that has rows, with its words and what its picture needs."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis import catalog
from spanfold.analysis.database import Database, described
from spanfold.analysis.display import answer_grid, styled_grid
from spanfold.analysis.findings import findings_of
from spanfold.analysis.summary.figures import parts_by
from spanfold.analysis.tables import Style
from spanfold.report import pruning
from spanfold.report.pruning import Json
from spanfold.support.figures import amount, size

_MOST_CURVES = 64
_GLANCE = {"run": 2, "benchmark": 1, "device": 1}
_RANKS: dict[str, tuple[str, Style]] = {
    "run": ("run", "place"),
    "total": ("in collectives", "amount"),
    "waiting": ("of it waiting for others", "amount"),
    "caused": ("others waited for it", "amount"),
}


class Answer(NamedTuple):
    by: str
    notes: list[str]


def at_a_glance(database: Database) -> list[str]:
    """The tables that a notebook shows, and the page for two profiles has for both sides."""
    return [by for by, fewest in _GLANCE.items() if len(database.table(by)) >= fewest]


def gather(database: Database) -> list[Answer]:
    return [
        Answer(by, list(filter(None, described(by).notes(database))))
        for by in catalog.TABLES
        if len(database.table(by))
    ]


def describe(database: Database, answer: Answer, limit: int) -> Json:
    """`answer` with at most `limit` rows in each list."""
    by = answer.by
    return {
        "by": by,
        "title": described(by).title,
        "opens": by in at_a_glance(database),
        "bar": described(by).bar,
        "table": pruning.table(answer_grid(database, by, limit), len(database.table(by)), limit),
        "findings": pruning.lines([each.text for each in findings_of(database, by)], limit),
        "notes": pruning.lines(answer.notes, limit),
        "ranks": _ranks(database, limit) if by == "collective" else None,
        "curves": _curves(database, limit) if by == "memory" else None,
    }


def _ranks(database: Database, limit: int) -> Json | None:
    ranks = database.query("select run, name, total, waiting, caused from ranks order by member")
    return (
        pruning.table(styled_grid(ranks, "rank", _RANKS, limit), len(ranks), limit)
        if len(ranks) > 1
        else None
    )


def _curves(database: Database, limit: int) -> Json:
    """A curve is drawn whole or not at all, and counts as 64 rows."""
    curves = [
        part
        for _, part in parts_by(
            database.query("from memory_over_time").sort_by("rank"), ("source_id", "device")
        )
    ]
    curves.sort(key=lambda part: -pc.max(part["allocated"]).as_py())
    kept = curves[: min(limit // 64, _MOST_CURVES)]
    sources = database.profile.header.sources
    names = {each.id: each.name or each.id for each in sources if len(sources) > 1}
    return {"drawn": [_curve(each, names, limit) for each in kept], "omitted": len(curves) - len(kept)}


def _curve(points: pa.Table, names: dict[str, str], limit: int) -> Json:
    """Times count from the first point, as JavaScript would round those since 1970."""
    [first] = points.slice(0, 1).to_pylist()
    times = [each - first["start_ns"] for each in points["start_ns"].to_pylist()]
    series = points.select(["reserved", "allocated"]).to_pydict()
    return {
        "place": pruning.text(
            ", ".join(filter(None, [names.get(first["source_id"]), first["device"]])), limit
        ),
        "times": {"values": times, "figures": list(map(amount, times))},
        **{key: {"values": each, "figures": list(map(size, each))} for key, each in series.items()},
    }
