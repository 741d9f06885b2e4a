"""Whether the new profile is slower, comparing like with like. docs/diff.md states the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple

import pyarrow as pa

from spanfold.analysis.base.phases import DECODE, MIXED
from spanfold.analysis.diff.entries import Section, sections_of, total
from spanfold.analysis.diff.verdict import ELAPSED, Check, Figure, Verdict
from spanfold.analysis.steps.survey import Step, Survey, Times
from spanfold.errors import SpanfoldError, warn
from spanfold.support.text import counted, listed

_WORK = "device work"
# Amounts of work that differ by less are alike.
_UNLIKE = 0.03
# The mean is worth a word when it grew by this much more than the median.
_HIDDEN = 0.1


class Side(NamedTuple):
    survey: Survey
    sums: Mapping[Section, float]


class _Sample(NamedTuple):
    """One step over all its ranks, or one stage: amounts by what they are and their unit."""

    tokens: int | None
    amounts: dict[tuple[str, str], float]
    layers: int = 0


def judge(base: Side, new: Side) -> Verdict:
    verdict = _judged(base, new)
    old, now = (len(side.survey.whole) for side in (base, new))
    if verdict.checks and old and now and old != now:
        note = f"The base has work on {counted(old, 'device')} and the new profile on {now:,}."
        return replace(verdict, caveats=[*verdict.caveats, note])
    return verdict


def _judged(base: Side, new: Side) -> Verdict:
    sides = (base, new)
    launched = [bool(side.survey.whole) for side in sides]
    on_device = [any(section.basis == "device" for section in side.sums) for side in sides]
    predicted = any(section.basis == "predicted" for side in sides for section in side.sums)
    comparable = all(launched) or bool(base.sums.keys() & new.sums.keys())
    without = f"the {'new' if on_device[0] else 'base'} profile has no device work, and the other has"
    if any(launched) and not all(on_device) and not predicted:
        return Verdict("nothing", obstacle=without)

    by_stage = all(_counts_phases(side.survey) for side in sides)
    old, now = (_samples(side.survey, by_stage) for side in sides)
    if by_stage or (comparable and old and now):
        verdict = _by_kind(old, now)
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
    work = (Figure(_work(side.whole) / count) for side, count in zip(sides, steps, strict=True))
    return replace(verdict, checks=[*verdict.checks, Check(f"{_WORK} per step, on average", "ns", *work)])


def _work(devices: list[Times]) -> float:
    return fmean(each["work_ns"] for each in devices)


def _by_sums(base: Side, new: Side) -> Verdict:
    sides, checks, caveats, scaled = (base.survey, new.survey), [], [], None
    if launched := all(side.whole for side in sides):
        windows = (Figure(max(each["window_ns"] for each in side.whole)) for side in sides)
        work = Check(_WORK, "ns", *(Figure(_work(side.whole)) for side in sides))
        checks = [Check(f"{ELAPSED} (first device work to last)", "ns", *windows), work]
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


def _counts_phases(found: Survey) -> bool:
    return any(stage.tokens for stage in found.stages) or any(
        step.phase and step.tokens for step in found.steps
    )


def _samples(found: Survey, by_stage: bool) -> dict[str | None, list[_Sample]]:
    """By kind: `prefill`, `decode tg128` and so on, or None for steps that do not say."""
    samples: dict[str | None, list[_Sample]] = defaultdict(list)
    stages = [each for each in found.stages if each.counted] or found.stages
    with_tokens = {each.kind for each in stages if each.tokens} | {each.kind for each in found.steps}
    for stage in stages if by_stage else ():
        if stage.tokens or stage.kind not in with_tokens:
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
        amounts[_WORK, "ns"] = _work(devices)
    for basis, unit in slowest.sums:
        work = fmean(step.sums.get((basis, unit), 0) for step in ranks)
        amounts[str(Section(None, basis, unit, None)), unit] = work
    return _Sample(slowest.tokens, amounts, slowest.layers)


def _by_kind(old: Mapping[str | None, list[_Sample]], new: Mapping[str | None, list[_Sample]]) -> Verdict:
    checks: list[Check] = []
    rules: dict[str, None] = {}
    for kind in (each for each in old if each in new):
        sides = _alike(kind, *_counted_alike(old[kind], new[kind]))
        if not all(sides):
            warn(f"no {kind} step has as many tokens in both profiles, so those are not judged")
            continue
        per_token = all(each.tokens for side in sides for each in side) and not _is_mixed(kind)
        rules["time per token" if per_token else "the median step"] = None
        for key in dict.fromkeys(key for each in sides[0] for key in each.amounts):
            old_values, new_values = (_values(side, key, per_token) for side in sides)
            if old_values and new_values and any(old_values + new_values):
                name = " ".join(filter(None, [kind, key[0], "per token" if per_token else "per step"]))
                checks.append(Check(name, key[1], _figure(old_values), _figure(new_values)))
    lost, added = ([kind for kind in ours if kind not in theirs] for ours, theirs in ((old, new), (new, old)))
    lack = ", and ".join(
        f"only the {whose} profile has {listed([kind or 'unnamed' for kind in kinds])} steps"
        for whose, kinds in (("base", lost), ("new", added))
        if kinds
    )
    rule = " and ".join(rules) or "nothing"
    if not checks or not all(map(_is_mixed, lost)):
        return Verdict(rule, checks, lack or "the steps have no times to compare")
    if lack:
        warn(f"{lack}, so those are not judged")
    return Verdict(rule, checks, None, list(_hidden(checks))[:1])


def _counted_alike(*sides: list[_Sample]) -> tuple[list[_Sample], ...]:
    """A table that has summed its layers counts a token once in each, and then so must the other side."""
    if len({any(each.layers for each in side) for side in sides}) == 1:
        return sides
    return tuple(
        [each._replace(tokens=each.tokens and each.tokens * (each.layers or 1)) for each in side]
        for side in sides
    )


def _alike(kind: str | None, *sides: list[_Sample]) -> tuple[list[_Sample], ...]:
    """Mixed steps of sizes that both sides have, and if possible a GPU's decodes: 1 costs about what 8 do."""
    shared = set.intersection(*({each.tokens for each in side} for side in sides))
    batched = kind == DECODE and all((_WORK, "ns") in each.amounts for side in sides for each in side)
    if _is_mixed(kind) or (batched and shared):
        return tuple([each for each in side if each.tokens in shared] for side in sides)
    return sides


def _hidden(checks: list[Check]) -> Iterator[str]:
    """Growth that a median does not see, as in a step that comes only now and then."""
    for each in checks:
        mean = each._replace(base=Figure(each.base.mean or 0), new=Figure(each.new.mean or 0))
        if each.word != "slower" and mean.change > _HIDDEN:
            yield f"But a few steps are slower: the mean {mean}. See summary --by step."


def _values(samples: list[_Sample], key: tuple[str, str], per_token: bool) -> list[float]:
    given = (each for each in samples if key in each.amounts)
    return [each.amounts[key] / (each.tokens if per_token and each.tokens else 1) for each in given]


def _is_mixed(kind: str | None) -> bool:
    return kind is not None and kind.startswith(MIXED)


def _figure(values: list[float]) -> Figure:
    middle = median(values)
    spread = (max(values) - min(values)) / middle if middle and len(values) > 1 else None
    return Figure(middle, spread, len(values), fmean(values))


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
