"""What the gate found, for programs and for people."""

import html
import math
import re
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import msgspec

from spanfold.analysis.display import Column, Grid, with_unit
from spanfold.support.figures import percent
from spanfold.support.text import printable

SLOWER, FASTER, SAME, NOISE, NOT_JUDGED = "slower", "faster", "the same", "within noise", "not judged"
ELAPSED = "elapsed"
# A case's name, measure, unit and per.
Key = tuple[str, str, str, str]

_UNNAMED = re.compile(r"(?:^|(?<=:) )(?:step|whole recording|prediction)$")
_MARKUP = re.compile(r"([\\`*_\[\]|~$@#])")


@dataclass(frozen=True)
class Figure:
    """One side of a case. Its samples are steps or calls, or `runs` where it has several.

    `mean` leaves out the slowest sample, and with under five it is the median. `low` and `high` are the
    samples' range, or from eight on that of their middle half.
    """

    median: float
    mean: float
    low: float
    high: float
    samples: int = 1
    runs: int = 1

    @property
    def spread(self) -> float | None:
        return (self.high - self.low) / self.median if self.samples > 1 and self.median else None


@dataclass(frozen=True)
class Case:
    """One measure of one case, in `unit` and `per` token, call, step or run.

    `change` is a fraction of the base, and is that of the `statistic`: the `median`, or the `mean` where only
    that is over the limit. It is None if a side lacks the case or the base is 0. A `note` says why a case is
    not judged. The figures are those of the slowest rank or process, unless another `place` failed.
    """

    name: str
    measure: str
    unit: str
    per: str
    base: Figure | None
    new: Figure | None
    change: float | None = None
    statistic: str = "median"
    word: str = NOT_JUDGED
    failed: bool = False
    note: str | None = None
    place: str | None = None

    @property
    def title(self) -> str:
        """As in `decode elapsed time per token`."""
        what = (
            f"elapsed {'time' if self.unit == 'ns' else self.unit}"
            if self.measure == ELAPSED
            else self.measure
        )
        per = f"per {self.per}" * (self.per != "run")
        words = (_UNNAMED.sub("", self.name), "mean" * (self.statistic == "mean"), what, per)
        return " ".join(filter(None, [*words, self.place and f"on {self.place}"]))

    @property
    def growth(self) -> float:
        return math.inf if self.change is None else self.change

    def __str__(self) -> str:
        if self.change is None:
            return f"{self.title} grew from 0"
        if self.measure == "share":
            return f"the share of {self.name} grew by {self.change * 100:.1f} points"
        return f"{self.title} {'fell' if self.change < 0 else 'grew'} by {percent(abs(self.change))}"


@dataclass(frozen=True)
class Difference:
    what: str
    base: str
    new: str

    def __str__(self) -> str:
        return f"{self.what} ({self.base} → {self.new})"


@dataclass(frozen=True)
class Verdict:
    """`outcome` is `pass`, `fail` or `cannot judge`, for which `exit_code` is 0, 1 or 2.

    With no limit in `fail_over`, the outcome is `no limit` and the exit code 0. `reason` begins with
    "Slower", "Faster", "Within noise", "About the same" or "Cannot judge".
    """

    outcome: str
    exit_code: int
    reason: str
    fail_over: float | None
    differences: list[Difference]
    cases: list[Case]

    def __bool__(self) -> bool:
        """So that `assert spanfold.verdict(...)` does not pass whatever happened."""
        return self.exit_code == 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"

    @property
    def _limit(self) -> str:
        return f"limit {(self.fail_over or 0) * 100:g}%"

    def _repr_html_(self) -> str:
        from spanfold.report.notebook import verdict_html

        outcome = "" if self.fail_over is None else f"{self.outcome.capitalize()} ({self._limit})"
        return verdict_html(outcome, self.differences, self.reason, self.grid())

    def to_markdown(self) -> str:
        lines = [f"**{self.outcome.capitalize()}** ({self._limit})", ""] * (self.fail_over is not None)
        if self.differences:
            lines += ["The runs differ in:", "", *(f"- {_text(str(each))}" for each in self.differences), ""]
        lines.append(_text(self.reason))
        if self.cases:
            grid = self.grid()
            headings, *rows = (f"| {' | '.join(map(_text, row))} |" for row in (grid.headings, *grid.lines))
            lines += ["", headings, "|:--|--:|--:|--:|:--|--:|--:|", *rows]
        return "\n".join(lines) + "\n"

    def grid(self) -> Grid:
        of_runs = any(side.runs > 1 for each in self.cases for side in (each.base, each.new) if side)
        headings = {"name": "case", "base": "base", "new": "new", "change": "change", "word": ""}
        headings |= {"samples": "runs" if of_runs else "samples", "spread": "spread"}
        lines = [_row(each, of_runs) for each in self.cases]
        columns = [Column(*each, [line[at] for line in lines]) for at, each in enumerate(headings.items())]
        return Grid(list(map(_values, self.cases)), columns)


def _values(case: Case) -> dict[str, Any]:
    """What a row is sorted and drawn by."""
    base, new = (side and getattr(side, case.statistic) for side in (case.base, case.new))
    return {"base": base, "new": new, "change": case.change, "word": case.word}


def _row(case: Case, of_runs: bool) -> list[str]:
    sides = (case.base, case.new)
    values = (getattr(side, case.statistic, None) for side in sides)
    shown = percent if case.measure == "share" else partial(with_unit, unit=case.unit)
    counts = dict.fromkeys(f"{(side.runs if of_runs else side.samples) if side else 0:,}" for side in sides)
    spreads = [percent(side.spread if side else None) for side in sides]
    change = "" if case.change is None else f"{case.change:+,.1%}" if case.change else "0.0%"
    return [
        *(case.title, *("" if each is None else shown(each) for each in values), change, case.word),
        *(" → ".join(counts), " → ".join(dict.fromkeys(each or "-" for each in spreads)) * any(spreads)),
    ]


def _text(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\1", printable(text)), quote=False)
