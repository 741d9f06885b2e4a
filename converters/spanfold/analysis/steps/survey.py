"""Measures each step: how long it took, its tokens, and the work that it launched or holds."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.analysis import phases
from spanfold.analysis.base import work
from spanfold.analysis.database import Database
from spanfold.analysis.summary.devices import Work
from spanfold.model.arrays import NULL, Ints, Mask, integers, is_any
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.header import Header
from spanfold.model.profile import Profile
from spanfold.trees.labels import classes
from spanfold.trees.loading import Rows, batches
from spanfold.trees.records import COMMON, Records, by_source
from spanfold.trees.walks import at, nearest

Times = dict[str, Any]

# A last step that is this short beside each of several others is a stub, whatever it holds.
_STUB = 0.02
# Work that ends this near to a window's end may have more queued behind it.
_QUEUED_NS = 30_000


class Stage(NamedTuple):
    """A prefill or decode in a step that may hold both. It has 0 `tokens` if it does not count them."""

    phase: str
    kind: str
    tokens: int
    duration_ns: int
    counted: bool


@dataclass
class Step:
    """One step of one source. `length` is that of its own record, in `unit`.

    It is not `counted` if it restates other steps, holds no work, or `is_partial`: a window cut through it.
    """

    source_id: str | None
    rank: int | None
    number: int | None
    length: float | None = None
    unit: str = "ns"
    basis: str | None = None
    name: str | None = None
    counted: bool = True
    is_partial: bool = False
    phase: str | None = None
    kind: str | None = None
    tokens: int | None = None
    # How many layers each counted the tokens, where the step itself does not.
    layers: int = 0
    start_ns: int | None = None
    # How much of `length` is counted in the elapsed time of earlier steps.
    backlog: float = 0
    stages: list[Stage] = field(default_factory=list)
    devices: list[Times] = field(default_factory=list)
    # The self time of the totals in it, by basis and unit, where those are not its own.
    sums: dict[tuple[str | None, str], float] = field(default_factory=dict)

    @property
    def elapsed(self) -> float | None:
        """A host that only queues work is done early, and then the step is as long as that work."""
        lengths = [self.length and self.length - self.backlog, *(each["own_ns"] for each in self.devices)]
        return max((each for each in lengths if each is not None), default=None)


@dataclass
class Survey:
    header: Header
    steps: list[Step] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    # For each device: its work in no step, that `before` the recording, and the `whole` but for that.
    before: list[Times] = field(default_factory=list)
    outside: list[Times] = field(default_factory=list)
    whole: list[Times] = field(default_factory=list)
    # How often each kernel or copy ran.
    runs: Counter[str | None] = field(default_factory=Counter)
    # The time that the spans of steps add to their section, by producer and basis.
    in_steps_alone: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)


def survey(database: Database) -> Survey:
    def needed(batch: pa.RecordBatch) -> Mask:
        spans = is_any(batch["kind"], "span") & is_any(batch["role"], *phases.ROLES, *DEVICE_WORK)
        return spans | is_any(batch["kind"], "total")

    found = Survey(database.profile.header)
    for records in by_source(
        database.profile, (*COMMON, *work.COLUMNS, "step"), Rows(needed, ("kind", "role"))
    ):
        _add_source(found, records)
    return found


def _add_source(found: Survey, records: Records) -> None:
    launched, said = Work(records), phases.phases(records)
    is_step = records.role.among("step")
    if (is_step & ~records.aside.present).any():  # a request that overlaps timed graphs still has its stages
        holds_tokens = ~records.span & phases.inherited(records).among(phases.MIXED)
        is_step &= ~records.aside.present | holds_tokens
    is_step &= at(nearest(records.parent, is_step), records.parent) < 0
    steps, numbered = _steps(records, np.flatnonzero(is_step), said)
    holder = nearest(records.parent, is_step)
    _add_sums(records, steps, holder)
    _add_tokens(records, steps, holder)
    number = records.numbers("step")

    outermost = said.phase.present & (at(nearest(records.parent, said.phase.present), records.parent) < 0)
    outermost &= ~is_step & ~(records.span & records.aside.present)
    inside: dict[int, list[int]] = {}
    for row in np.flatnonzero(outermost).tolist():
        tokens, length = max(int(said.tokens[row]), 0), int(records.numbers("duration_ns")[row])
        if records.span[row] and len(launched.start):  # its own length says nothing of the work it queued
            inside.setdefault(int(number[row]), []).append(row)
        elif length > 0:
            phase, kind = (str(each.texts[each.codes[row]]) for each in (said.phase, said.kind))
            if holder[row] < 0 and (lane := records.lane.texts[records.lane.codes[row]]):
                kind += f" in {lane}"  # one call on one partition, and no request
            found.stages.append(Stage(phase, kind, tokens, length, not records.aside.codes[row]))
            if holder[row] >= 0 and tokens:
                steps[holder[row]].stages.append(found.stages[-1])
    for key, rows in inside.items():
        if key in numbered and not numbered[key].phase:
            _take_phase(numbered[key], said, rows)

    found.steps += {id(each): each for each in steps.values()}.values()
    _add_work(found, launched, numbered)
    in_order = [numbered[key] for key in sorted(numbered)]
    _find_backlogs(in_order)
    _discount_empty(in_order, records.profile)
    _discount_partial(in_order, records.header)
    spans = records.take(is_step & records.span & ~records.aside.present)
    sections = zip(spans.producer.tolist(), spans.labels("basis").tolist(), strict=True)
    for section, own in zip(sections, spans.numbers("self_ns", 0).tolist(), strict=True):
        found.in_steps_alone[section] += own


def _find_backlogs(steps: list[Step]) -> None:
    """A step that lasts until its work ends takes that time from the spans of the steps after it.

    Spans over 0-10 and 10-60 whose work runs over 0-30 and 30-60 are steps of 30 each, not of 30 and 50.
    """
    taken = int(NULL)
    for step in steps:
        if step.devices and step.start_ns is not None and step.length is not None:
            step.backlog = min(max(taken - step.start_ns, 0), step.length)
            longest = max(step.devices, key=lambda each: each["own_ns"])
            if longest["own_ns"] > step.length - step.backlog:
                taken = max(taken, longest["end_ns"])


def _discount_empty(steps: list[Step], profile: Profile) -> None:
    """Steps that launched nothing where others did, and the stub that PyTorch begins as it stops."""
    if any(step.devices for step in steps):
        for step in steps:
            step.counted &= bool(step.devices)
    if len(steps) > 1 and (last := steps[-1]).kind is None and last.counted:
        share = (last.elapsed or 0) / (min(step.elapsed or 0 for step in steps[:-1]) or 1)
        if share < _STUB and len(steps) > 2:
            last.counted = False
        elif share < 1 and not last.devices:
            last.counted = _with_operators(profile, steps[-2:]) != {steps[-2].number}


def _discount_partial(steps: list[Step], header: Header) -> None:
    """A window keeps a step's span whole, but not the work that it launched outside the window."""
    windows = {source.id: work.window_of(source) for source in header.sources if source.cuts}
    for step in steps if windows else ():
        first, last = windows.get(str(step.source_id), (-math.inf, math.inf))
        start = NULL if step.start_ns is None else step.start_ns
        end = max([start + int(step.length or 0), *(each["end_ns"] + _QUEUED_NS for each in step.devices)])
        step.is_partial = bool(start < first or end > last)
        step.counted &= not step.is_partial


def _with_operators(profile: Profile, steps: list[Step]) -> set[int]:
    """The numbers of those of one source's steps in which an operator ran."""
    numbers, found = {step.number or 0 for step in steps}, set()
    for batch in batches(profile, ["source_id", "role", "step"], {"step": (min(numbers), max(numbers))}):
        ours = is_any(batch["role"], "operator") & is_any(batch["source_id"], str(steps[0].source_id))
        found.update(np.unique(integers(batch["step"])[ours]).tolist())
    return found & numbers


def _add_work(found: Survey, launched: Work, numbered: dict[int, Step]) -> None:
    ends: dict[int, int] = {}
    step_of = launched.records.numbers("step")
    for row, times in launched.parts(np.unique(step_of, return_inverse=True)[1], launched.before):
        key, earlier = int(step_of[row]), ends.get(int(launched.device[row]), int(NULL))
        if launched.before[row] or key != NULL:
            # Time in which the device was still working for earlier steps is theirs.
            times["own_ns"] = max(min(times["window_ns"], times["end_ns"] - earlier), times["busy_ns"])
            ends[int(launched.device[row])] = max(earlier, times["end_ns"])
        if launched.before[row]:
            found.before.append(times)
        elif key == NULL:
            found.outside.append(times)
        else:
            if key not in numbered:  # a cut has dropped the step's own record
                found.steps.append(numbered.setdefault(key, Step(times["source_id"], times["rank"], key)))
            numbered[key].devices.append(times)
    found.whole += [times for row, times in launched.parts(launched.before) if not launched.before[row]]
    name = launched.records.labels("name")
    codes, counts = np.unique(name.codes[~launched.before], return_counts=True)
    found.runs.update(
        {name.texts[code]: count for code, count in zip(codes.tolist(), counts.tolist(), strict=True)}
    )


def _steps(records: Records, rows: Ints, said: phases.Phases) -> tuple[dict[int, Step], dict[int, Step]]:
    """The steps by row, and those that are spans by number. Spans that share a number are one step."""
    names = (
        "source_id",
        "rank",
        "step",
        "start_ns",
        "duration_ns",
        "cycles",
        "cost",
        "cost_unit",
        "basis",
        "name",
    )
    chosen = records.take(rows)
    steps: dict[int, Step] = {}
    numbered: dict[int, Step] = {}
    extents: dict[int, tuple[int, int]] = {}
    for row, own in zip(
        rows.tolist(), pa.table({n: chosen.arrow(n) for n in names}).to_pylist(), strict=True
    ):
        step = Step(own["source_id"], own["rank"], own["step"], basis=own["basis"], name=own["name"])
        step.counted = not records.aside.codes[row]
        amounts = (
            (own["duration_ns"], "ns"),
            (own["cycles"], "cycles"),
            (own["cost"], own["cost_unit"] or "cost"),
        )
        step.length, step.unit = next((each for each in amounts if each[0] is not None), (None, "ns"))
        _take_phase(step, said, [row])
        if None not in (step.number, own["start_ns"], own["duration_ns"]):
            start, end = own["start_ns"], own["start_ns"] + own["duration_ns"]
            first, last = extents.get(own["step"], (start, end))
            first, last = extents[own["step"]] = min(first, start), max(last, end)
            step = numbered.setdefault(own["step"], step)
            step.start_ns, step.length = first, last - first
        steps[row] = step
    return steps, numbered


def _take_phase(step: Step, said: phases.Phases, rows: list[int]) -> None:
    phase, kind = ({each.texts[each.codes[row]] for row in rows} for each in (said.phase, said.kind))
    step.phase = phase.pop() if len(phase) == 1 else phases.MIXED
    step.kind = kind.pop() if len(kind) == 1 else step.phase
    step.tokens = int(said.tokens[rows].sum()) if (said.tokens[rows] > 0).all() else None


def _add_sums(records: Records, steps: dict[int, Step], holder: Ints) -> None:
    basis = records.labels("basis")
    counted = (holder >= 0) & ~records.span & ~records.aside.present & ~records.lane.present
    for measure in records.measures() if counted.any() else ():
        rows = np.flatnonzero(counted & ~np.isnan(measure.own))
        entry, example = classes(holder[rows], basis.codes[rows])
        for row, total in zip(
            rows[example].tolist(), np.bincount(entry, measure.own[rows]).tolist(), strict=True
        ):
            step, section = steps[holder[row]], (basis.texts[basis.codes[row]], measure.unit)
            if section != (step.basis, step.unit):
                step.sums[section] = total


def _add_tokens(records: Records, steps: dict[int, Step], holder: Ints) -> None:
    """A step that does not count tokens has those of its stages, which all see the same ones."""
    counts = (records.numbers("tokens") > 0) & ~records.aside.present
    if counts.any():
        outermost = counts & (holder >= 0) & (at(nearest(records.parent, counts), records.parent) < 0)
        most = np.zeros(len(records), np.int64)
        np.maximum.at(most, holder[outermost], records.numbers("tokens")[outermost])
        layer = records.numbers("layer")
        rows = np.flatnonzero(outermost & (layer >= 0))
        layers = Counter(row for row, _ in set(zip(holder[rows].tolist(), layer[rows].tolist(), strict=True)))
        mixed = phases.inherited(records).among(phases.MIXED)
        for row, step in steps.items():
            step.layers = 0 if step.tokens else layers[row]
            step.tokens = None if mixed[row] and not step.phase else step.tokens or int(most[row]) or None
