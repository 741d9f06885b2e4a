"""Gathers the communication kernels of all ranks, and finds those that are one collective."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanfold.analysis.base import work as device_work
from spanfold.analysis.summary.devices import Work
from spanfold.analysis.why import messages, tables
from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.header import Header, source_title
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import Floats, Records
from spanfold.trees.walks import at

COLUMNS = (*device_work.COLUMNS, "step", "op")

# How far two ranks' clocks may part during a recording: this much, and this share of its length.
_JITTER_NS, _DRIFT = 1_000_000, 1e-4


class Kernels(NamedTuple):
    """The communication kernels of every rank. `group` is 0 where none was recorded."""

    member: Ints
    kind: Ints
    group: Ints
    content: Ints
    step: Ints
    called: Ints
    # Launched before the recording began.
    early: Mask
    start: Ints
    duration: Ints
    size: Floats
    group_size: Floats


class Gathered:
    """Keeps a few numbers for each communication kernel, so that ranks can be read one at a time."""

    def __init__(self, header: Header) -> None:
        self._titles = {source.id: source_title(source) for source in header.sources}
        self.world_size = _world_size(header)
        self.members: list[dict[str, Any]] = []
        self.kinds: dict[str | None, int] = {}
        self._groups: dict[str | None, int] = {None: 0}
        self._contents: dict[str | None, int] = {}
        self._numbers: dict[object, int] = {}
        self.parts: list[Kernels] = []

    def add(self, records: Records) -> None:
        work = Work(records)
        if not len(chosen := np.flatnonzero(work.communicates)):
            return
        rows, start = device_work.timed_work(records)[chosen], records.numbers("start_ns")
        kind, group, content, size, group_size = messages.messages(records, rows, self.world_size)
        devices, first, device = np.unique(work.device[chosen], return_index=True, return_inverse=True)
        names = tables.track_names(records)
        places = [
            tables.place(records, row, names.get(each))
            for row, each in zip(rows[first], devices.tolist(), strict=True)
        ]
        launched = at(start, records.launch[rows], NULL)
        self.parts.append(
            Kernels(
                np.array([self._member(place, len(places)) for place in places])[device],
                _numbered(kind, self.kinds),
                _numbered(group, self._groups),
                _numbered(content, self._contents),
                records.numbers("step")[rows],
                np.where(launched == NULL, start[rows], launched),
                work.before[chosen],
                start[rows],
                records.numbers("duration_ns")[rows],
                size,
                group_size,
            )
        )

    def _member(self, place: dict[str, Any], devices: int) -> int:
        """A rank's number among those present. Each device of a process counts as a rank."""
        key = (place["source_id"] if place["rank"] is None else place["rank"], place["device"])
        if key not in self._numbers:
            title = (
                self._titles[place["source_id"]]
                if len(self._titles) > 1 or place["rank"] is not None
                else None
            )
            name = ", ".join(filter(None, [title, place["device"] if devices > 1 or not title else None]))
            self._numbers[key] = len(self.members)
            self.members.append(place | {"name": name})
        return self._numbers[key]


def _numbered(labels: Labels, known: dict[str | None, int]) -> Ints:
    return np.array([known.setdefault(each, len(known)) for each in labels.texts])[labels.codes]


def _world_size(header: Header) -> int | None:
    sizes = []
    for source in header.sources:
        try:
            sizes.append(int(msgspec.json.decode(source.metadata)["distributedInfo"]["world_size"]))
        except (msgspec.DecodeError, LookupError, TypeError, ValueError):
            continue
    return max(sizes, default=None)


def match(kernels: Kernels, kinds: dict[str | None, int]) -> Ints:
    """A number for each collective, which its kernels on all ranks share.

    A series is one kind and content of collective, of one group in one step, and its nth is the same on
    every rank: kernels of ranks [0, 0, 1, 1, 1], in the order of their calls, get [0, 1, 0, 1, 2].
    """
    count = len(kernels.member)
    step = np.unique(kernels.step, return_inverse=True)[1]
    series, example = classes(kernels.kind, kernels.group, kernels.content, step)
    order = np.lexsort((kernels.called, kernels.member, series))
    firsts = np.flatnonzero(run_starts(series[order], kernels.member[order]))
    lengths = np.diff(firsts, append=count)
    nth = np.empty(count, np.int64)
    nth[order] = np.arange(count) - np.repeat(firsts, lengths)

    run = series[order[firsts]]
    starts = np.flatnonzero(run_starts(run))
    even = np.minimum.reduceat(lengths, starts) == np.maximum.reduceat(lengths, starts)
    # Where ranks have different numbers, only a step or a recorded group says that they began together.
    anchored = (kernels.step[example] != NULL) | (kernels.group[example] > 0)
    aligned = even | (anchored & (np.bincount(series, kernels.early) == 0))
    # Among more than two ranks, nothing says who sent to whom.
    point_to_point = kernels.kind[example] == kinds.get(messages.SEND_RECV, -1)
    aligned = np.where(point_to_point, even & (np.bincount(run) == 2), aligned)
    alone = np.where(aligned[series], 0, kernels.member + 1)
    mutual = np.isin(kernels.kind, [kinds.get(each, -1) for each in messages.MUTUAL])
    apart = _apart(kernels, classes(series, nth, alone)[0], mutual)
    return classes(series, nth, np.where(apart, kernels.member + 1, alone))[0]


def _apart(kernels: Kernels, collective: Ints, mutual: Mask) -> Mask:
    """The `mutual` kernels that did not run while their collective's first did, and so are another's.

    A collective ends everywhere at about one time, so the median difference between two ranks' ends is that
    between their clocks. With differences of [70, 71, 400] ms, the third pair is 329 ms out.
    """
    first = classes(collective)[1][collective]
    found = np.zeros(len(first), np.bool_)
    if not len(rows := np.flatnonzero(mutual & (first != np.arange(len(first))))):
        return found
    other, end = first[rows], kernels.start + kernels.duration
    pair, example = classes(kernels.member[rows], kernels.member[other])
    later, counts = end[rows] - end[other], np.bincount(pair)
    later -= later[np.lexsort((later, pair))][np.cumsum(counts) - (counts + 1) // 2][pair]
    slack = _JITTER_NS + _DRIFT * np.abs(end[rows] - end[rows[example]][pair])
    found[rows] = (later > kernels.duration[rows] + slack) | (-later > kernels.duration[other] + slack)
    return found
