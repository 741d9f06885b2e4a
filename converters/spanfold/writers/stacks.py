"""What pprof and folded stacks hold: call stacks, each with the amounts that are its leaf's own."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from spanfold.analysis.names import stable_names
from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import NULL, Ints
from spanfold.model.columns import COUNTED, DEVICE_WORK
from spanfold.model.counting import COUNTED_FROM, own_cost, own_time
from spanfold.model.forest import nearest, on_cycles
from spanfold.model.profile import Profile
from spanfold.support.text import counted
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import Floats, Records, by_source
from spanfold.trees.walks import at, depths, paths
from spanfold.writers.measures import CALLS, Measure, Section, measure_of

# Each stack is written whole, so the output grows with the square of the depth.
MOST_FRAMES = 1000
# A label repeats every stack for each of its values.
MOST_LABELLED_STEPS = 100

TAGS = ("rank", "step", "process", "thread")
_COLUMNS = (
    *("parent_id", "relation", "name", "basis", "calls", "duration_ns", "self_ns", "cycles", "self_cycles"),
    *("cost", "cost_unit", "tokens", "layer", "op", "launch_id", "launch_op", "process"),
)


class Stacks:
    """Records merged by their names from the root down, a source at a time. A frame is a row of that tree.

    Device work goes on from its launch, and an amount counts in its own section only:

        record            parent    launch            frame  caller  wall  device
        aten::mm          -         -                 0      -1      30
        cudaLaunchKernel  aten::mm  -                 1      0       5
        gemm              -         cudaLaunchKernel  2      1             80
        memset            -         -                 4      3             2      (3 is "GPU 0")
    """

    def __init__(self, profile: Profile, tagged: bool) -> None:
        self._tag_names = TAGS if tagged else ()
        self._frames: dict[tuple[int, str], int] = {}
        self._amounts: dict[Section, list[tuple[Ints, Floats]]] = defaultdict(list)
        self._with_work: set[Section] = set()
        self._unknown = self._too_deep = 0
        # For each sample, its last frame and, if asked for, its TAGS.
        self.leaves: list[int] = []
        self.tags: list[tuple[str | None, ...]] = []
        for records in by_source(profile, (*_COLUMNS, *COUNTED, *self._tag_names)):
            self._add(records)
        # The caller and the name of each frame.
        self._tree = list(self._frames)
        # The main measure is the first.
        self.measures = self._measures()
        if self._unknown:
            warn(f"the stacks leave out {counted(self._unknown, 'record')} whose self time is unknown")
        if self._too_deep:
            warn(
                f"stacks stop at {MOST_FRAMES:,} frames, and the last has the time of "
                f"{counted(self._too_deep, 'deeper record')}"
            )

    def names(self, frame: int) -> Iterator[str]:
        """The stack that ends at `frame`, leaf first."""
        while frame >= 0:
            frame, name = self._tree[frame]
            yield name

    def _add(self, records: Records) -> None:
        leaf, tags = self._leaves(records), [_tag(records, name) for name in self._tag_names]
        sample, example = classes(leaf, *(tag.codes for tag in tags))
        first = len(self.leaves)
        self.leaves += leaf[example].tolist()
        self.tags += zip(*(tag.take(example).tolist() for tag in tags), strict=True)
        work = records.role.among("operator", *DEVICE_WORK)
        for section, rows, amounts in self._sections(records):
            sums = np.bincount(sample[rows], amounts)
            self._amounts[section].append((first + np.flatnonzero(sums), sums[sums != 0]))
            if work[rows].any():
                self._with_work.add(section._replace(lane=""))

    def _leaves(self, records: Records) -> Ints:
        """Each row's frame."""
        launch, parent = records.launch, records.parent
        # Work inside other work of the same launch, as in a graph, stays inside it.
        caller = np.where((launch >= 0) & (at(launch, parent) != launch), launch, parent)
        caller[on_cycles(caller)] = -1
        shallow = depths(caller) < MOST_FRAMES
        self._too_deep += int((~shallow).sum())
        # A row may bring two frames before its own.
        names = (_device(records, caller), _lost_operator(records, caller), stable_names(records))
        merged = paths(np.where(shallow, caller, -1), classes(*(each.codes for each in names))[0])
        frames: list[int] = []
        texts = (each.take(merged.example).tolist() for each in names)
        for above, *before, own in zip(merged.parent.tolist(), *texts, strict=True):
            frame = frames[above] if above >= 0 else -1
            for name in (*filter(None, before), own or "(no name)"):
                frame = self._frames.setdefault((frame, name), len(self._frames))
            frames.append(frame)
        return np.array(frames, np.int64)[merged.of_row[nearest(caller, shallow)]]

    def _sections(self, records: Records) -> Iterator[tuple[Section, Ints, Floats]]:
        """The rows that have an amount of their own in each section, and those amounts.

        Floats are exact up to 2^53, which is 104 days of nanoseconds.
        """
        holder, lane, counts = records.parent, records.lane, ~records.uncounted.present
        part, amounts = records.labels("relation").among("part", None), dict[str, Floats]()
        unknown = records.span & ~records.has("duration_ns") & ~records.has("cycles")
        for column, (length, stored) in COUNTED_FROM.items():
            if (timed := records.has(length)).any():
                own = own_time(holder, part, records.numbers(length), records.numbers(stored))
                unknown |= timed & (own == NULL)
                unit = column.removeprefix("counted_")
                amounts[unit] = np.where(lane.present, own, records.numbers(column)).astype(np.float64)
        units, cost = records.labels("cost_unit"), records.column("cost")
        for code in dict.fromkeys(units.codes[records.has("cost")].tolist()):
            costed = (units.codes == code) & records.has("cost")
            left = own_cost(holder, part, np.where(costed, cost, np.nan))
            amounts[units.texts[code] or "cost"] = left
            unknown |= costed & np.isnan(left)
        self._unknown += int((unknown & counts).sum())

        keys = (records.producer, records.labels("basis"), lane)
        group, example = classes(*(each.codes for each in keys))
        for unit, amount in amounts.items():
            spent = np.flatnonzero(counts & (amount > 0))
            for number in np.flatnonzero(np.bincount(group[spent])).tolist():
                producer, clock, branch = (each.texts[each.codes[example[number]]] or "" for each in keys)
                rows = spent[group[spent] == number]
                yield Section(producer, clock or "wall", unit, branch), rows, amount[rows]
        if len(rows := np.flatnonzero(counts & (records.numbers("calls") > 0))):
            yield CALLS, rows, records.numbers("calls")[rows].astype(np.float64)

    def _measures(self) -> list[Measure]:
        """Device time first, and then as `summary` has them: what says most about the model's work."""
        producers = list(dict.fromkeys(section.producer for section in self._amounts if section != CALLS))

        def order(section: Section) -> tuple[object, ...]:
            detailed = section._replace(lane="") in self._with_work
            return (
                (section.basis, section.unit) != ("device", "ns"),
                len(producers) if section == CALLS else producers.index(section.producer),
                not detailed,
                section.basis != ("device" if detailed else "wall"),
                section.lane,
            )

        if not self._amounts:
            raise SpanfoldError("the profile has no durations, cycles or costs to make stacks of")
        return [
            measure_of(each, len(producers) > 1, *map(np.concatenate, zip(*self._amounts[each], strict=True)))
            for each in sorted(self._amounts, key=order)
        ]


def _device(records: Records, caller: Ints) -> Labels:
    """The device of work that nothing is known to have launched."""
    return records.labels("process").replace((caller >= 0) | ~records.labels("basis").among("device"), None)


def _lost_operator(records: Records, caller: Ints) -> Labels:
    """`launch_op` where no caller is that operator: a cut dropped it, or the work was replayed in a graph."""
    stated = records.labels("launch_op")
    found = records.labels("name").take(nearest(caller, records.role.among("operator")))
    differs = found.replace(stated.present, stated).codes != found.codes
    return stated.replace(~differs | (caller != records.launch), None)


def _tag(records: Records, column: str) -> Labels:
    """A column as text: pprof loses a numeric label that is 0."""
    if column in ("process", "thread"):
        return records.labels(column)
    values, codes = np.unique(records.numbers(column), return_inverse=True)
    shown = (values != NULL) & ((values != NULL).sum() <= MOST_LABELLED_STEPS or column == "rank")
    return Labels.of(codes, (str(value) if show else None for value, show in zip(values, shown, strict=True)))
