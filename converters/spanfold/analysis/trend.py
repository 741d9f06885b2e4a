"""Each case of the gate, run by run, and where it got slower. docs/datasets.md describes the columns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median, median_high
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.analysis import names
from spanfold.analysis.cases import naming_labels
from spanfold.analysis.change_points import FEWEST, levels
from spanfold.analysis.database import Database, Row
from spanfold.analysis.diff.gate import LONGER
from spanfold.analysis.diff.sides import unlike_work
from spanfold.analysis.display import Grid, styled_grid
from spanfold.analysis.label_order import in_order
from spanfold.analysis.relations import run_cases, run_of_source
from spanfold.analysis.tables import Style
from spanfold.analysis.walked import all_paths
from spanfold.edit.cut import Numbers
from spanfold.edit.merge import with_sources
from spanfold.edit.scope import scoped
from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Profile
from spanfold.producers.damage import INCOMPLETE
from spanfold.producers.facts import facts, labels_of
from spanfold.support.figures import amount
from spanfold.support.text import counted, listed

_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("name", "measure", "unit", "per", "run", "label")),
        *((name, pa.float64()) for name in ("amount", "level", "slowdown")),
        ("status", pa.string()),
    ]
)
_CASES = """
select *, run in (
    select run from sources
    where source_id in $damaged or source_id in (select source_id from lost_launches where launches > 0)
) as is_damaged
from found
order by sum(covers) over (partition by name) desc, name, measure != 'elapsed', measure, unit, per
"""
# The entries are compared in this many runs on each side of a slowdown.
_COMPARED = 5
_GROWTH: dict[str, tuple[str, Style]] = {
    "basis": ("basis", "text"),
    "before": ("before", "amount"),
    "after": ("after", "amount"),
    "change": ("growth", "amount"),
}


class Slowdown(NamedTuple):
    """The rows of a series at its level `before` and `after`, and the smallest rise of any later level."""

    before: list[Row]
    after: list[Row]
    lasting: float
    latest: float


class Growth(NamedTuple):
    heading: str
    grid: Grid
    doubts: list[str]


@dataclass(frozen=True)
class Trend:
    """`series` has the rows of each measure of each case. The first of `sentences` is the headline."""

    database: Database
    over: str
    series: list[list[Row]]
    slowdowns: list[Slowdown]
    sentences: list[str]

    @property
    def table(self) -> pa.Table:
        schema = _SCHEMA.with_metadata({"headline": self.sentences[0]})
        return pa.Table.from_pylist([row for rows in self.series for row in rows], schema)

    def grown(self) -> Growth:
        """The entries that grew most at the headline's slowdown, and any reason to doubt it."""
        before, after, profile = *self.slowdowns[0][:2], self.database.profile
        first, chosen = after[0], {id: False for row in before[-_COMPARED:] for id in row["source_ids"]}
        chosen |= {id: True for row in after[:_COMPARED] for id in row["source_ids"]}

        def of_sides(*sides: bool) -> Database:
            kept = {each.id: each for each in profile.header.sources if chosen.get(each.id) in sides}
            return Database(with_sources(profile, kept))

        both = of_sides(False, True)
        records = both.once(all_paths).records
        name = names.merged_suffixes(records, names.stable_names(records))
        entries = both.query(
            "growth",
            chosen=pa.table({"source_id": list(chosen), "is_after": list(chosen.values())}),
            keys=pa.table({"path": np.arange(len(records)), "name": name.arrow()}),
            benchmark=first["benchmark"],
            unit=first["unit"],
            growth=first["level"] - before[0]["level"],
        )
        doubt = unlike_work(of_sides(False), of_sides(True)) if first["per"] == "run" else None
        old, new = (median(row["prompt"] or 0 for row in side) for side in (before, after))
        if old >= LONGER * new > 0:
            doubt = f"a prompt had {old:,.0f} tokens and then {new:,.0f}, and fewer at once cost more each"
        per = entries["per"][0] if len(entries) else first["per"]
        return Growth(
            f"What grew most from the runs before {self.over}={first['label']} to those since, per {per}",
            styled_grid(entries, "name", _GROWTH, 0),
            [f"The runs may not be alike: {doubt}."] * bool(doubt),
        )


def trend(
    profile: Profile,
    over: str = "run",
    *,
    steps: Numbers | None = None,
    step_span: str | None = None,
    step_start: str | None = None,
) -> pa.Table:
    """A row for each measure of each case in each run, with the runs in the order of the label `over`.

    A series is the rows of one `name`, `measure`, `unit` and `per`. Each row has its `run`, the `label`'s
    value, the `amount`, and the `level` that the series is at. The first run of a lasting slowdown has its
    size in `slowdown`. `status` is `ok`, `outlier` or `incomplete`. The sentence that the command starts with
    is `table.schema.metadata[b"headline"]`. The other arguments are those of `summary`.
    """
    profile = scoped(profile, steps=steps, step_span=step_span, step_start=step_start)
    return follow(Database(profile), over).table


def follow(database: Database, over: str) -> Trend:
    """`trend`, for a profile that is loaded once and asked about in several ways."""
    labels = _labels(database, over)
    series = _series(database, labels, _naming_labels(database, labels, over))
    points = list(filter(None, map(_points, series)))
    tested = [each for each in points if len(each) >= FEWEST]
    # The largest leads. Measures of a case that rose at the same run stay together, elapsed time first.
    together = defaultdict[tuple[str, str], list[Slowdown]](list)
    for each in (found for own in points for found in _judge(own, len(tested))):
        together[each.after[0]["name"], each.after[0]["run"]].append(each)
    ranked = sorted(together.values(), key=lambda group: -max(each.lasting for each in group))
    slowdowns = [each for group in ranked for each in group]

    sentences = [_slower(each, over) for each in slowdowns]
    if not tested:
        most = max(map(len, points), default=0)
        sentences = [
            f"No lasting slowdown can be told from {counted(most, 'run')}; it takes {FEWEST} of one case."
        ]
    elif not slowdowns:
        runs = {row["run"] for each in tested for point in each for row in point}
        sentences = [f"No lasting slowdown in {counted(len(runs), 'run')}."]
    return Trend(database, over, series, slowdowns, [*sentences, *_notes(series, tested, over)])


def _notes(series: list[list[Row]], tested: list[list[list[Row]]], over: str) -> Iterator[str]:
    for rows in (each[-1] for each in tested if each[-1][0]["status"] == "outlier"):
        change = median(row["amount"] for row in rows) / rows[0]["level"] - 1
        yield (
            f"At the latest, {over}={rows[0]['label']}, {title(rows[0])} is {abs(change):.1%} "
            f"{'above' if change > 0 else 'below'} its level. It is too early to call that a change."
        )
    if broken := {row["run"]: None for rows in series for row in rows if row["status"] == "incomplete"}:
        yield f"Incomplete, and so not judged: {listed(list(broken), 5)}."
    if short := {rows[0]["name"] for rows in series} - {each[0][0]["name"] for each in tested}:
        yield from [f"In too few runs to be judged: {listed(sorted(short), 5)}."] * bool(tested)


def _labels(database: Database, over: str) -> dict[str, str]:
    """Each run's value, in the order to show them. As in `--where`, a label comes before a fact."""
    sources = {each.id: each for each in database.profile.header.sources}
    runs, keys = defaultdict[str | None, dict[str, None]](dict), {"run": None}
    for row in database.rows(
        "select run, source_id from sources join run_order using (run) order by position"
    ):
        source = sources[row["source_id"]]
        stated = {"run": row["run"]} | facts(source)._asdict() | labels_of(source)
        stated = {key: str(value) for key, value in stated.items() if value not in (None, "")}
        keys |= dict.fromkeys(stated)
        runs[stated.get(over)][row["run"]] = None
    values = [value for value in runs if value is not None]
    # A file's name may start with a process id, so the time of recording says more.
    if over != "run" or any(each.clock != "unix" or over in labels_of(each) for each in sources.values()):
        values = in_order(values, over)
    if not values:
        raise SpanfoldError(f"no run has a label or fact {over!r}; they have {', '.join(keys)}")
    labels = {run: value for value in values for run in runs[value]}
    if lacking := [run for run in runs[None] if run not in labels]:
        warn(f"left out {counted(len(lacking), 'run')} with no label {over!r}: {listed(lacking, 5)}")
    return labels


def _naming_labels(database: Database, labels: dict[str, str], over: str) -> list[str]:
    """The labels that make cases, as they would in a gate between the earlier and the later runs."""
    run_of = database.once(run_of_source)
    earlier = set(list(labels)[: len(labels) // 2])
    sources = [each for each in database.profile.header.sources if run_of[each.id] in labels]
    halves = ([each for each in sources if (run_of[each.id] in earlier) == half] for half in (True, False))
    return [key for key in naming_labels(*halves) if key != over]


def _series(database: Database, labels: dict[str, str], naming: list[str]) -> list[list[Row]]:
    """A run is incomplete as for the gate, or if it has the case on fewer ranks or devices than most."""
    sources = database.profile.header.sources
    ids = [each.id for each in sources if any(notice.code in INCOMPLETE for notice in each.warnings)]
    found = defaultdict[tuple[str, ...], list[Row]](list)
    for row in database.rows(_CASES, found=run_cases(database, naming), damaged=ids):
        if row["run"] in labels and row["amount"] > 0:
            found[row["name"], row["measure"], row["unit"], row["per"]].append(row)
    position = {run: at for at, run in enumerate(labels)}
    for rows in found.values():
        rows.sort(key=lambda row: position[row["run"]])
        usual = median_high(row["places"] for row in rows)
        for row in rows:
            is_short = row["is_damaged"] or row["places"] < usual
            row.update(label=labels[row["run"]], status="incomplete" if is_short else "ok")
    return list(found.values())


def _points(rows: list[Row]) -> list[list[Row]]:
    """Complete runs that share a value are repeats of one point, unless that leaves too few to judge."""
    complete, by_label = [row for row in rows if row["status"] == "ok"], defaultdict(list)
    for row in complete:
        by_label[row["label"]].append(row)
    return list(by_label.values()) if len(by_label) >= FEWEST else [[row] for row in complete]


def _judge(points: list[list[Row]], series: int) -> list[Slowdown]:
    """Gives each row its `level`, and marks outliers and slowdowns."""
    level, is_outlier, rises = levels(
        np.array([median(row["amount"] for row in rows) for rows in points]), series
    )
    for rows, own, stands_out in zip(points, level.tolist(), is_outlier.tolist(), strict=True):
        for row in rows:
            row.update(level=own, status="outlier" if stands_out else "ok")

    def at_level(chosen: list[list[Row]], wanted: float) -> list[Row]:
        return [row for rows in chosen for row in rows if (row["level"], row["status"]) == (wanted, "ok")]

    found = []
    for at in rises:
        points[at][0]["slowdown"] = level[at] / level[at - 1] - 1
        sides = at_level(points[:at], level[at - 1]), at_level(points[at:], level[at])
        found.append(Slowdown(*sides, level[at:].min() / level[at - 1] - 1, level[-1]))
    return found


def title(row: Row) -> str:
    measure = "elapsed time" if row["measure"] == "elapsed" else row["measure"]
    case = "" if row["name"] in (row["per"], "step") else f" of {row['name']}"
    return f"{measure} per {row['per']}{case}"


def _slower(slowdown: Slowdown, over: str) -> str:
    first = slowdown.after[0]
    old, new, now = (
        amount(each, first["unit"]) for each in (slowdown.before[0]["level"], first["level"], slowdown.latest)
    )
    run = f" (run {first['run']})" * (first["run"] != first["label"])
    return (
        f"Slower since {over}={first['label']}{run}: {title(first)} grew by {first['slowdown']:.1%}, "
        f"from {old} to {new}{f', and is now {now}' * (now != new)}."
    )
