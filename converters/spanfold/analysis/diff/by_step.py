"""The gate's first two rules: time per token, and the median step."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

from spanfold.analysis.diff.entries import Section
from spanfold.analysis.diff.verdict import ELAPSED, Check, Figure, Verdict
from spanfold.analysis.phases import DECODE, MIXED, PREFILL
from spanfold.analysis.steps.survey import Step, Survey, Times
from spanfold.errors import warn
from spanfold.support.text import listed

WORK = "device work"
# The mean is worth a word when it grew by this much more than the median.
_HIDDEN = 0.1
# Batches or prompts are of unlike sizes when one side's are typically this many times the other's.
_LARGER = 1.5


class _Sample(NamedTuple):
    """One step over all its ranks, or one stage: amounts by what they are and their unit."""

    tokens: int | None
    amounts: dict[tuple[str, str], float]
    layers: int = 0


_Sides = tuple[list[_Sample], ...]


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
    caveats: list[str] = []
    for kind in (each for each in old if each in new):
        if not (sizes := _by_size(kind, _counted_alike(old[kind], new[kind]))):
            warn(f"no {kind} step has as many tokens in both profiles, so those are not judged")
            continue
        samples = [each for sides in sizes for side in sides for each in side]
        per_token = all(each.tokens for each in samples) and not _is_mixed(kind)
        rules["time per token" if per_token else "the median step"] = None
        for key in dict.fromkeys(key for each in samples for key in each.amounts):
            if (figures := _figures(sizes, key, per_token)) and any(each.mean for each in figures):
                name = " ".join(filter(None, [kind, key[0], "per token" if per_token else "per step"]))
                checks.append(Check(name, key[1], *figures))
        if per_token and len(sizes) == 1 and _is_batched(kind, samples):
            caveats += _unlike_sizes(kind, *sizes[0])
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
    return Verdict(rule, checks, None, [*caveats, *list(_hidden(checks))[:1]])


def _counted_alike(*sides: list[_Sample]) -> _Sides:
    """A table that has summed its layers counts a token once in each, and then so must the other side."""
    if len({any(each.layers for each in side) for side in sides}) == 1:
        return sides
    return tuple(
        [each._replace(tokens=each.tokens and each.tokens * (each.layers or 1)) for each in side]
        for side in sides
    )


def _is_batched(kind: str | None, samples: list[_Sample]) -> bool:
    """Whether a step's tokens run at once, so that 1 costs about what 8 do: a prompt, or a GPU's decode."""
    return kind == PREFILL or (kind == DECODE and all((WORK, "ns") in each.amounts for each in samples))


def _by_size(kind: str | None, sides: _Sides) -> list[_Sides]:
    """The steps of each size that both sides have, where size matters. Otherwise all the steps together."""
    old, new = groups = [defaultdict[int | None, list[_Sample]](list) for _ in sides]
    for group, side in zip(groups, sides, strict=True):
        for each in side:
            group[each.tokens].append(each)
    shared: list[_Sides] = [(old[size], new[size]) for size in old if size in new]
    if _is_mixed(kind):
        return shared
    # Two of many prompts may be as long by chance, and would say nothing of the rest.
    enough = kind == DECODE or any(
        2 * sum(len(each[at]) for each in shared) >= len(side) for at, side in enumerate(sides)
    )
    return shared if shared and enough and _is_batched(kind, [*sides[0], *sides[1]]) else [sides]


def _unlike_sizes(kind: str | None, *sides: list[_Sample]) -> Iterator[str]:
    old, new = sizes = [median(each.tokens or 0 for each in side) for side in sides]
    if max(sizes) >= _LARGER * min(sizes):
        yield (
            f"But a {kind} has {old:,.0f} tokens in the base and {new:,.0f} in the new profile, "
            "and more at once cost less each."
        )


def _hidden(checks: list[Check]) -> Iterator[str]:
    """Growth that a median does not see, as in a step that comes only now and then."""
    for each in checks:
        mean = each._replace(base=Figure(each.base.mean or 0), new=Figure(each.new.mean or 0))
        if each.word != "slower" and mean.change > _HIDDEN:
            yield f"But a few steps are slower: the mean {mean}. See summary --by step."


def _figures(sizes: list[_Sides], key: tuple[str, str], per_token: bool) -> list[Figure]:
    """Each side's figure for one mix of sizes: that of the two sides together."""
    values = [[_values(side, key, per_token) for side in sides] for sides in sizes]
    weights = [
        (len(old) + len(new)) * ((per_token and sides[0][0].tokens) or 1)
        for sides, (old, new) in zip(sizes, values, strict=True)
        if old and new
    ]
    return [_figure(side, weights) for side in zip(*filter(all, values), strict=True)]


def _values(samples: list[_Sample], key: tuple[str, str], per_token: bool) -> list[float]:
    given = (each for each in samples if key in each.amounts)
    return [each.amounts[key] / (each.tokens if per_token and each.tokens else 1) for each in given]


def _is_mixed(kind: str | None) -> bool:
    return kind is not None and kind.startswith(MIXED)


def _figure(sizes: Sequence[list[float]], weights: list[int]) -> Figure:
    middles, shares = list(map(median, sizes)), [weight / sum(weights) for weight in weights]
    spreads = [
        (max(values) - min(values)) / middle
        for values, middle in zip(sizes, middles, strict=True)
        if middle and len(values) > 1
    ]
    mean = fmean(map(fmean, sizes), shares)
    return Figure(fmean(middles, shares), max(spreads, default=None), sum(map(len, sizes)), mean)
