"""Whether the new profile is slower, comparing like with like. docs/diff.md states the rules."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import NamedTuple

import pyarrow as pa

from spanfold.analysis.base.phases import MIXED
from spanfold.analysis.diff.entries import Section, sections_of, total
from spanfold.analysis.steps.survey import Step, Survey, Times
from spanfold.errors import SpanfoldError, warn
from spanfold.support.text import listed

ELAPSED = "elapsed time"
_WORK = "device work"
# A smaller change is called none.
_NOTICEABLE = 0.01
_UNLIKE = 0.03


class Figure(NamedTuple):
    """The median of some steps, and the range between the shortest and the longest as a fraction of it."""

    value: float
    spread: float | None = None
    samples: int | None = None


class Check(NamedTuple):
    what: str
    unit: str
    base: Figure
    new: Figure

    @property
    def change(self) -> float:
        """As a fraction of the base."""
        grown = self.new.value - self.base.value
        return grown / self.base.value if self.base.value else math.inf if grown else 0.0

    @property
    def word(self) -> str:
        return "the same" if abs(self.change) < _NOTICEABLE else "slower" if self.change > 0 else "faster"

    def __str__(self) -> str:
        if math.isinf(self.change):
            return f"{self.what} grew from 0"
        return f"{self.what} {'fell' if self.change < 0 else 'grew'} by {abs(self.change):.2%}"


@dataclass(frozen=True)
class Verdict:
    """`rule` says what was compared, and `obstacle` why that settles nothing. By shares there is no check."""

    rule: str
    checks: list[Check] = field(default_factory=list)
    obstacle: str | None = None
    caveat: str | None = None

    @property
    def elapsed(self) -> Check | None:
        return next((each for each in self.checks if ELAPSED in each.what), None)

    @property
    def headline(self) -> str:
        """It begins with "Slower", "Faster", "About the same" or "Cannot judge"."""
        return " ".join(filter(None, [self._outcome(), self.caveat]))

    def _outcome(self) -> str:
        ordered = sorted(self.checks, key=lambda each: -abs(each.change))
        ordered.sort(key=lambda each: ELAPSED not in each.what)
        slower, faster = (next((c for c in ordered if c.word == word), None) for word in ("slower", "faster"))
        if self.obstacle or not self.checks:
            return f"Cannot judge which is faster: {self.obstacle or 'only shares can be compared'}."
        if slower and faster:
            return f"Slower in part and faster in part: {slower}, and {faster}."
        if changed := slower or faster:
            return f"{changed.word.capitalize()}: {changed}."
        return f"About the same: nothing changed by {_NOTICEABLE:.0%}."


class Side(NamedTuple):
    survey: Survey
    sums: Mapping[Section, float]


class _Sample(NamedTuple):
    """One step over all its ranks, or one stage: amounts by what they are and their unit."""

    tokens: int | None
    amounts: dict[tuple[str, str], float]


def judge(base: Side, new: Side) -> Verdict:
    sides = (base, new)
    launched = [bool(side.survey.whole) for side in sides]
    on_device = [any(section.basis == "device" for section in side.sums) for side in sides]
    predicted = any(section.basis == "predicted" for side in sides for section in side.sums)
    comparable = all(launched) or bool(base.sums.keys() & new.sums.keys())
    without = f"the {'new' if on_device[0] else 'base'} profile has no device work, and the other has"
    if any(launched) and not all(on_device) and not predicted:
        return Verdict("nothing", obstacle=without)

    by_stage = all(side.survey.stages or _counts_phases(side.survey.steps) for side in sides)
    old, now = (_samples(side.survey, by_stage) for side in sides)
    if by_stage or (comparable and old and now):
        return _by_kind(old, now)
    if not comparable:
        return Verdict("shares")
    if any(on_device) and not all(on_device):
        return Verdict("nothing", obstacle=without)
    checks = [*_whole_devices(base.survey.whole, new.survey.whole)] if all(launched) else []
    checks += section_checks(
        (section, base.sums[section], new.sums[section])
        for section in base.sums
        if section in new.sums and not (all(launched) and section.basis == "device")
    )
    return Verdict(
        "sums", checks, None if checks else "neither profile has any time", _unlike(base.survey, new.survey)
    )


def _unlike(base: Survey, new: Survey) -> str | None:
    """A warning if most kernels ran more often on one side, as in two recordings that a timer ended."""
    ratios = [new.runs[name] / runs for name, runs in base.runs.items() if name in new.runs]
    if not ratios or abs(change := median(ratios) - 1) < _UNLIKE:
        return None
    return (
        f"But the two hold different amounts of work: the typical kernel ran {abs(change):.0%} "
        f"{'more' if change > 0 else 'less'} often in the new profile. Name the step with --step-span."
    )


def _counts_phases(steps: list[Step]) -> bool:
    return any(step.phase and step.tokens for step in steps)


def _samples(found: Survey, by_stage: bool) -> dict[str | None, list[_Sample]]:
    """By kind: `prefill`, `decode tg128` and so on, or None for steps that do not say."""
    samples: dict[str | None, list[_Sample]] = defaultdict(list)
    counted = [each for each in found.stages if each.counted]
    for stage in (counted or found.stages) if by_stage else ():
        samples[stage.kind].append(_Sample(stage.tokens, {(ELAPSED, "ns"): stage.duration_ns}))
    together: dict[tuple[str | None, object], list[Step]] = defaultdict(list)
    for step in [each for each in found.steps if each.counted] or found.steps:
        # A request is as long as its reply, and so says nothing that its stages do not.
        if step.elapsed is not None and (step.kind or not by_stage):
            ranked = step.rank is not None and step.number is not None
            together[step.kind, (step.number, step.unit) if ranked else id(step)].append(step)
    for (kind, _), steps in together.items():
        samples[kind].append(_sample(steps))
    return samples


def _sample(ranks: list[Step]) -> _Sample:
    slowest = max(ranks, key=lambda step: step.elapsed or 0)
    amounts = {(ELAPSED if slowest.unit == "ns" else slowest.unit, slowest.unit): slowest.elapsed or 0}
    if devices := [each for step in ranks for each in step.devices]:
        amounts[_WORK, "ns"] = fmean(each["work_ns"] for each in devices)
    for basis, unit in slowest.sums:
        work = fmean(step.sums.get((basis, unit), 0) for step in ranks)
        amounts[str(Section(None, basis, unit, None)), unit] = work
    return _Sample(slowest.tokens, amounts)


def _by_kind(old: Mapping[str | None, list[_Sample]], new: Mapping[str | None, list[_Sample]]) -> Verdict:
    checks: list[Check] = []
    rules: dict[str, None] = {}
    for kind in (each for each in old if each in new):
        sides = old[kind], new[kind]
        per_token = all(each.tokens for side in sides for each in side) and not _is_mixed(kind)
        rules["time per token" if per_token else "the median step"] = None
        for key in dict.fromkeys(key for each in sides[0] for key in each.amounts):
            old_values, new_values = (_values(side, key, per_token) for side in sides)
            if old_values and new_values and any(old_values + new_values):
                name = " ".join(filter(None, [kind, key[0], "per token" if per_token else "per step"]))
                checks.append(Check(name, key[1], _figure(old_values), _figure(new_values)))
    for whose, ours, theirs in (("base", old, new), ("new", new, old)):
        if alone := [kind or "unnamed" for kind in ours if kind not in theirs]:
            lack = f"only the {whose} profile has {listed(alone)} steps"
            if not checks or (whose == "base" and not all(map(_is_mixed, alone))):
                return Verdict(" and ".join(rules) or "nothing", checks, lack)
            warn(f"{lack}, so those are not judged")
    return Verdict(" and ".join(rules), checks, None if checks else "the steps have no times to compare")


def _values(samples: list[_Sample], key: tuple[str, str], per_token: bool) -> list[float]:
    given = (each for each in samples if key in each.amounts)
    return [each.amounts[key] / (each.tokens if per_token and each.tokens else 1) for each in given]


def _is_mixed(kind: str | None) -> bool:
    return kind is not None and kind.startswith(MIXED)


def _figure(values: list[float]) -> Figure:
    middle = median(values)
    spread = (max(values) - min(values)) / middle if middle and len(values) > 1 else None
    return Figure(middle, spread, len(values))


def _whole_devices(*sides: list[Times]) -> Iterator[Check]:
    windows = (Figure(max(each["window_ns"] for each in side)) for side in sides)
    yield Check(f"{ELAPSED} (first device work to last)", "ns", *windows)
    yield Check(_WORK, "ns", *(Figure(fmean(each["work_ns"] for each in side)) for side in sides))


def section_checks(sums: Iterable[tuple[Section, float, float]]) -> list[Check]:
    return [
        Check(str(section), section.unit, Figure(old), Figure(new))
        for section, old, new in sums
        if old or new
    ]


def by_sums(table: pa.Table) -> Verdict:
    """The plain rule: each section's sum, in a table of `diff`."""
    if len(table) and table["compared"][0].as_py() == "share":
        return Verdict("shares")
    parts = sections_of(table).items()
    compared = (
        each for each in parts if all(each[1][side].null_count < len(each[1]) for side in ("base", "new"))
    )
    return Verdict(
        "sums", section_checks((key, total(part, "base"), total(part, "new")) for key, part in compared)
    )


def regressions(table: pa.Table, limit: float, verdict: Verdict | None = None) -> list[str]:
    """In words, what grew by more than the fraction `limit`. It is an error if nothing did but might have."""
    verdict = verdict or by_sums(table)
    limit += 1e-12  # exactly at the limit passes, however the division rounds
    found = [str(each) for each in verdict.checks if each.change > limit]
    if verdict.obstacle and not found:
        raise SpanfoldError(
            f"the gate cannot judge: {verdict.obstacle}; record both alike, or use --gate sums"
        )
    if verdict.rule != "shares":
        return found
    if table["share_change"].null_count == len(table) > 0:
        raise SpanfoldError(
            "no entry is in both profiles, so there is nothing to check; pair them with --groups"
        )
    return [
        f"the share of {row['name']} grew by {row['share_change'] * 100:.2f} points"
        for row in table.select(["name", "share_change"]).to_pylist()
        if (row["share_change"] or 0) > limit
    ]
