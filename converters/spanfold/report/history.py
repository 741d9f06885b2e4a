"""What the page says about a profile's runs over time. Every figure is one of `trend`'s."""

from collections import defaultdict
from typing import NamedTuple

from spanfold.analysis import trend
from spanfold.analysis.change_points import FEWEST
from spanfold.analysis.database import Database, Row
from spanfold.analysis.display import Column, Grid, with_unit
from spanfold.producers.facts import labels_of
from spanfold.report import pruning
from spanfold.report.pruning import Json


class History(NamedTuple):
    found: trend.Trend
    growth: trend.Growth | None


def gather(database: Database, over: str | None) -> History | None:
    """Unless `over` is given, there is a history only where some case is in several runs."""
    if over is None and len(database.table("run")) < 2:
        return None
    label = over or _telling_label(database)
    found = trend.follow(database, label)
    if over is None and all(len(rows) < 2 for rows in found.series):
        return None
    return History(found, found.grown() if found.slowdowns else None)


def _telling_label(database: Database) -> str:
    """Of the labels that all runs have, the one with most values. Too few of those make no order of runs."""
    labels = [labels_of(each) for each in database.profile.header.sources]
    values = defaultdict(set)
    for key, value in (pair for own in labels for pair in own.items()):
        values[key].add(value)
    enough = min(FEWEST, len(database.table("run")))
    common = [key for key in values if len(values[key]) >= enough and all(own.get(key) for own in labels)]
    return max(common, key=lambda key: len(values[key]), default="run")


def describe(history: History, limit: int) -> Json:
    """The latest `limit` runs of some cases, those with a slowdown first."""
    found, growth = history
    series = sorted(found.series, key=lambda rows: not any("slowdown" in row for row in rows))
    shown = series[: min(limit, pruning.MOST_SECTIONS)]
    return {
        "over": pruning.text(found.over, limit),
        "sentences": pruning.lines([*found.sentences, *(growth.doubts if growth else ())], limit),
        "growth": growth
        and {"title": pruning.text(growth.heading, limit)}
        | pruning.table(growth.grid, len(growth.grid.rows), limit),
        "series": [
            {"title": pruning.text(trend.title(rows[0]), limit)}
            | pruning.table(_runs(rows[-limit:], found.over), len(rows), limit)
            for rows in shown
        ],
        "omitted": len(series) - len(shown),
    }


def _runs(rows: list[Row], over: str) -> Grid:
    marks = ["slower from here" if "slowdown" in row else row["status"] for row in rows]
    columns = [
        Column("name", over, [row["label"] for row in rows]),
        Column("run", "run", [row["run"] * (row["run"] != row["label"]) for row in rows]),
        Column("amount", rows[0]["measure"], [with_unit(row["amount"], row["unit"]) for row in rows]),
        Column("word", "", ["" if mark == "ok" else mark for mark in marks]),
    ]
    values = [
        {"amount": row["amount"], "level": row.get("level"), "word": mark}
        for row, mark in zip(rows, marks, strict=True)
    ]
    return Grid(values, columns)
