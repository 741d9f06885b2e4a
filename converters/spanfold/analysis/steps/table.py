"""`summary --by step`."""

from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.analysis.base.phases import DECODE, MIXED, PREFILL
from spanfold.analysis.base.work import BEFORE, warn_of_cut
from spanfold.analysis.steps.survey import Step, Times, survey
from spanfold.analysis.summary.figures import Entries
from spanfold.analysis.summary.names import merged_layers
from spanfold.analysis.summary.subject import Subject, Table
from spanfold.support.figures import amount
from spanfold.trees.labels import classes, gathered
from spanfold.trees.walks import outermost

OUTSIDE = "(outside any step)"

_TIMES = ("busy_ns", "compute_ns", "communication_ns", "exposed_communication_ns")
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("name", "source_id")),
        ("rank", pa.int32()),
        ("device", pa.string()),
        ("step", pa.int64()),
        *((name, pa.string()) for name in ("phase", "unit")),
        ("total", pa.float64()),
        *((name, pa.int64()) for name in ("elapsed_ns", "busy_ns", "idle_ns", *_TIMES[1:], "tokens")),
        ("per_token", pa.float64()),
        *(
            (f"{phase}_{name}", type)
            for phase in (PREFILL, DECODE)
            for name, type in (("tokens", pa.int64()), ("per_token", pa.float64()))
        ),
    ]
)
# A first step has a one-off cost if it is this many times as long as nine in ten of the rest.
_LONGER = 1.25


def step_table(subject: Subject) -> pa.Table:
    found = subject.once(survey)
    if not found.steps:
        return SCHEMA.empty_table()
    if found.whole:
        warn_of_cut(found.header)
    steps = sorted(found.steps, key=lambda step: (step.number is None, step.number or 0, step.rank or 0))
    rows = [_row(BEFORE, each, each["window_ns"]) for each in found.before]
    numbered = Counter((step.source_id, step.number) for step in steps)
    rows += [row for step in steps for row in _rows(step, numbered[step.source_id, step.number] > 1)]
    # Work outside the steps may lie on both sides of them, so it has no one length.
    rows += [_row(OUTSIDE, each, None) for each in found.outside]
    return pa.Table.from_pylist(rows, SCHEMA)


def _row(name: str, times: Times, elapsed: float | None, unit: str = "ns") -> dict[str, Any]:
    row = times | {"name": name, "unit": unit, "total": elapsed, "idle_ns": None}
    if elapsed is not None and unit == "ns":
        row |= {"elapsed_ns": elapsed, "idle_ns": elapsed - times["busy_ns"] if "busy_ns" in times else None}
    return row


def _rows(step: Step, shares_number: bool) -> Iterator[dict[str, Any]]:
    own: dict[str, Any] = {"source_id": step.source_id, "rank": step.rank, "step": step.number}
    own |= {"phase": step.phase, "tokens": step.tokens}
    if step.tokens and step.elapsed is not None and step.phase != MIXED:
        own["per_token"] = step.elapsed / step.tokens
    for phase in (PREFILL, DECODE):
        if tokens := sum(each.tokens for each in step.stages if each.phase == phase):
            time = sum(each.duration_ns for each in step.stages if each.phase == phase)
            own |= {f"{phase}_tokens": tokens, f"{phase}_per_token": time / tokens}
    detail = step.kind or (step.name if shares_number or step.number is None else None)
    name = " ".join(str(each) for each in ("step", step.number, detail) if each is not None)
    for times in step.devices or [{}]:
        row = _row(name, own | times, step.elapsed, step.unit)
        yield row | {"name": f"{name} (in part)", "idle_ns": None} if step.is_partial else row


class OneOff(NamedTuple):
    text: str
    excess: float
    next_step: int


def one_off(subject: Subject) -> OneOff | None:
    """A cost that the first step has and the later ones of its kind do not."""
    steps = [
        each
        for each in subject.once(survey).steps
        if each.number is not None and each.unit == "ns" and each.counted
    ]
    alike = [
        each
        for each in steps
        if each.elapsed and (each.kind, each.tokens) == (steps[0].kind, steps[0].tokens)
    ]
    lengths: dict[int, float] = {}
    for each in alike:
        lengths[each.number or 0] = max(lengths.get(each.number or 0, 0), each.elapsed or 0)
    if len(lengths) < 2 or any(each.stages for each in alike):  # requests differ in what they were asked
        return None
    first, *later = sorted(lengths)
    typical = median(lengths[each] for each in later)
    if lengths[first] < _LONGER * np.quantile([lengths[each] for each in later], 0.9):
        return None
    cause = _cause(subject, first, later, (lengths[first] - typical) / 2)
    text = f"Step {first} took {amount(lengths[first])}, against {amount(typical)} for later steps{cause}."
    return OneOff(text, lengths[first] - typical, later[0])


def _cause(subject: Subject, first: int, later: list[int], least: float) -> str:
    """A name that takes at least `least` in the first step, and next to nothing after.

    It is the largest of those that ran only then, or else the smallest: a whole model's call says nothing.
    """
    records = subject.records
    name, basis = merged_layers(records, subject.layer_token), records.labels("basis").codes
    in_first, in_later = (np.isin(records.numbers("step"), each) for each in ([first], later))
    records.release("step")
    entries = Entries(*classes(basis, name.codes))
    counted = outermost(records.parent, entries.of_row) & ~records.aside.present & ~records.lane.present
    length = records.numbers("duration_ns")
    once, after = (np.nan_to_num(entries.sum(length, counted & where)) for where in (in_first, in_later))
    once[(after / len(later) > once / 10) | records.role.take(entries.example).among("step")] = 0
    if once.max() < least:
        return ""
    only = (once >= least) & (after == 0)
    entry = (once * only).argmax() if only.any() else np.where(once >= least, once, np.inf).argmin()
    row = entries.example[entry]
    roots = (basis == basis[row]) & ((records.parent < 0) | (gathered(basis, records.parent) != basis))
    share = once[entry] / np.nansum(entries.sum(length, counted & roots))
    records.release("duration_ns")
    spent = f"spent {amount(once[entry])} in {name.texts[name.codes[row]]}"
    if only.any():
        return f": it alone {spent}, {share:.1%} of all time"
    return f": it {spent}, and they {amount(after[entry] / len(later))} each"


def _notes(subject: Subject) -> Iterator[str]:
    if any(step.is_partial for step in subject.once(survey).steps):
        yield "A step in part is one that --window cut through. Its work outside the window is missing."
    if first := subject.once(one_off):
        yield f"{first.text} --steps {first.next_step}- leaves it out."


TABLE = Table(
    step_table,
    "Steps",
    {
        "rank": ("rank", "place"),
        "device": ("device", "place"),
        "total": ("elapsed", "amount"),
        "busy_ns": ("busy", "amount"),
        "idle_ns": ("idle", "amount"),
        "exposed_communication_ns": ("exposed comm.", "amount"),
        "tokens": ("tokens", "count"),
        "per_token": ("per token", "amount"),
        "prefill_tokens": ("prompt", "count"),
        "prefill_per_token": ("prefill/token", "amount"),
        "decode_tokens": ("generated", "count"),
        "decode_per_token": ("decode/token", "amount"),
    },
    "the profile has no steps; name the span that is one with --step-span, or call step() on the profiler",
    notes=_notes,
)
