"""The gate's first two rules: time per token, and the median step."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean, median
from typing import NamedTuple

from spanfold.analysis.base.phases import DECODE, MIXED
from spanfold.analysis.diff.entries import Section
from spanfold.analysis.diff.verdict import ELAPSED, Check, Figure, Verdict
from spanfold.analysis.steps.survey import Step, Survey, Times
from spanfold.errors import warn
from spanfold.support.text import listed

WORK = "device work"
# The mean is worth a word when it grew by this much more than the median.
_HIDDEN = 0.1


class _Sample(NamedTuple):
    """One step over all its ranks, or one stage: amounts by what they are and their unit."""

    tokens: int | None
    amounts: dict[tuple[str, str], float]
    layers: int = 0


def mean_work(devices: list[Times]) -> float:
    return fmean(each["work_ns"] for each in devices)


def counts_phases(found: Survey) -> bool:
    return any(stage.tokens for stage in found.stages) or any(
        step.phase and step.tokens for step in found.steps
    )


def samples_of(found: Survey, by_stage: bool) -> dict[str | None, list[_Sample]]:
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
        amounts[WORK, "ns"] = mean_work(devices)
    for basis, unit in slowest.sums:
        work = fmean(step.sums.get((basis, unit), 0) for step in ranks)
        amounts[str(Section(None, basis, unit, None)), unit] = work
    return _Sample(slowest.tokens, amounts, slowest.layers)


def by_kind(old: Mapping[str | None, list[_Sample]], new: Mapping[str | None, list[_Sample]]) -> Verdict:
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
    batched = kind == DECODE and all((WORK, "ns") in each.amounts for side in sides for each in side)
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
