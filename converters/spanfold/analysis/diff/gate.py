"""Whether the new profile is slower, comparing like with like. docs/diff.md states the rules."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import pyarrow as pa

from spanfold.analysis.base.work import misleading_cut
from spanfold.analysis.diff.by_step import WORK, by_kind, counts_phases, mean_work, samples_of
from spanfold.analysis.diff.entries import Section, sections_of, total
from spanfold.analysis.diff.verdict import ELAPSED, Check, Figure, Verdict
from spanfold.analysis.steps.survey import Survey
from spanfold.errors import SpanfoldError
from spanfold.support.text import counted

# Amounts of work that differ by less are alike.
_UNLIKE = 0.03


class Side(NamedTuple):
    survey: Survey
    sums: Mapping[Section, float]


def judge(base: Side, new: Side) -> Verdict:
    for whose, side in (("base", base), ("new", new)):
        steps = side.survey.steps
        if any(step.is_partial for step in steps) and not any(step.counted for step in steps):
            return Verdict("nothing", obstacle=f"--window has left no whole step of the {whose} profile")
    verdict, notes = _judged(base, new), []
    old, now = (len(side.survey.whole) for side in (base, new))
    if old and now and old != now:
        notes.append(f"The base has work on {counted(old, 'device')} and the new profile on {now:,}.")
    cuts = {"base": misleading_cut(base.survey.header), "new": misleading_cut(new.survey.header)}
    if cuts["base"] != cuts["new"]:
        notes += (
            f"The {whose} profile was cut ({cut}), and may lack work." for whose, cut in cuts.items() if cut
        )
    return replace(verdict, caveats=[*verdict.caveats, *notes]) if verdict.checks else verdict


def _judged(base: Side, new: Side) -> Verdict:
    sides = (base, new)
    launched = [bool(side.survey.whole) for side in sides]
    on_device = [any(section.basis == "device" for section in side.sums) for side in sides]
    predicted = any(section.basis == "predicted" for side in sides for section in side.sums)
    comparable = all(launched) or bool(base.sums.keys() & new.sums.keys())
    without = f"the {'new' if on_device[0] else 'base'} profile has no device work, and the other has"
    if any(launched) and not all(on_device) and not predicted:
        return Verdict("nothing", obstacle=without)

    by_stage = all(counts_phases(side.survey) for side in sides)
    old, now = (samples_of(side.survey, by_stage) for side in sides)
    if by_stage or (comparable and old and now):
        verdict = by_kind(old, now)
        if all(launched) and not all(any(step.devices for step in side.survey.steps) for side in sides):
            return _with_work_in_no_step(verdict, base.survey, new.survey)
        return verdict
    if not comparable:
        return Verdict("shares")
    if any(on_device) and not all(on_device):
        return Verdict("nothing", obstacle=without)
    return _by_sums(base, new)


def _with_work_in_no_step(verdict: Verdict, *sides: Survey) -> Verdict:
    """Where no launch ties the device's work to a step, the average step has its share of all of it."""
    steps = (len({step.number for step in side.steps if step.counted}) or 1 for side in sides)
    work = (Figure(mean_work(side.whole) / count) for side, count in zip(sides, steps, strict=True))
    return replace(verdict, checks=[*verdict.checks, Check(f"{WORK} per step, on average", "ns", *work)])


def _by_sums(base: Side, new: Side) -> Verdict:
    sides, checks, caveats, scaled = (base.survey, new.survey), [], [], None
    if launched := all(side.whole for side in sides):
        windows = (Figure(max(each["window_ns"] for each in side.whole)) for side in sides)
        work = Check(WORK, "ns", *(Figure(mean_work(side.whole)) for side in sides))
        checks = [Check(f"{ELAPSED} (first device work to last)", "ns", *windows), work]
        if any(side.before for side in sides):
            caveats.append("Work launched before the recording is left out.")
        # Two recordings that a timer ended, or of loops of different lengths.
        old, now = ({name: runs / len(side.whole) for name, runs in side.runs.items()} for side in sides)
        ratios = sorted(now[name] / runs for name, runs in old.items() if name in now) or [1]
        if abs(change := median(ratios) - 1) >= _UNLIKE:
            caveats.append(
                f"But the two hold different amounts of work: the typical kernel ran {abs(change):.0%} "
                f"{'more' if change > 0 else 'less'} often in the new profile. "
                "Name the step with --step-span."
            )
        if (most := ratios[len(ratios) * 9 // 10]) <= 1 - _UNLIKE:
            scaled = work._replace(new=Figure(work.new.value / most))
    # The spans of steps cover time that a profile without them may not have recorded at all.
    if stepped := any(side.in_steps_alone.total() for side in sides):
        caveats.append("Only one profile has steps; --step-span can name a span that both have.")
    checks += section_checks(
        (section, _without_steps(base, section), _without_steps(new, section))
        for section in base.sums
        if section in new.sums and not (launched and (stepped or section.basis == "device"))
    )
    return Verdict("sums", checks, None if checks else "neither profile has any time", caveats, scaled)


def _without_steps(side: Side, section: Section) -> float:
    in_steps = section.unit == "ns" and section.lane is None
    return side.sums[section] - side.survey.in_steps_alone[section.producer, section.basis] * in_steps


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
    if verdict.scaled and verdict.scaled.change > limit and not found:
        raise SpanfoldError(
            f"the gate cannot judge: the new profile ran its kernels less often, and for as many runs "
            f"{verdict.scaled}; name the step with --step-span, or use --gate sums"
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
