"""What a cut asks for, and which rows pass."""

import fnmatch
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, integers, is_any
from spanfold.model.header import Header, Track
from spanfold.support.text import exact_time

# No recording is 31 years long, so a time this large does not count from its first record.
UNIX_TIME_NS = 10**18
# Where a range with no end stops, as `1-` does. It is `sys.maxsize` on every platform that Arrow runs on.
NO_END = int(INT64_MAX)
COLUMNS = ("kind", "role", "category", "track_id", "step", "start_ns", "duration_ns")


class Selection(NamedTuple):
    """The arguments of `cut`. Ranges are sorted and apart; once anchored, the window is on the clock."""

    window_ns: tuple[int | None, int | None] | None
    steps: list[range] | None
    ranks: list[range] | None
    tracks: list[str] | None
    categories: list[str] | None
    drop_python: bool
    drop_args: bool
    min_duration_ns: int | None

    @property
    def splits_sources(self) -> bool:
        options = (self.window_ns, self.steps, self.tracks, self.categories, self.min_duration_ns)
        return self.drop_python or any(option is not None for option in options)

    def anchored(self, first: int | None) -> "Selection":
        if self.window_ns is None:
            return self
        start, end = (
            time if time is None or time >= UNIX_TIME_NS else time + (first or 0) for time in self.window_ns
        )
        if start is not None and end is not None and start >= end:
            raise SpanfoldError("the window does not end after it starts; give the earlier time first")
        return self._replace(window_ns=(start, end))

    def limits(self) -> tuple[int, int]:
        """The first time in the window, and the first after it."""
        start, end = self.window_ns or (None, None)
        return int(NULL) + 1 if start is None else start, int(INT64_MAX) if end is None else end

    def words(self) -> tuple[str, ...]:
        """Each option as the header records it."""
        start, end = self.window_ns or (None, None)
        ends = [f"{word} {time} ns" for word, time in (("from", start), ("until", end)) if time is not None]
        stated = (
            self.ranks and f"ranks {spelled(self.ranks)}",
            self.steps and f"steps {spelled(self.steps)}",
            self.window_ns and " ".join(["window", *ends]),
            self.tracks and f"tracks {', '.join(self.tracks)}",
            self.categories and f"categories {', '.join(self.categories)}",
            self.drop_python and "without Python frames",
            self.min_duration_ns and f"without durations under {exact_time(self.min_duration_ns)}",
            self.drop_args and "without args",
        )
        return tuple(each for each in stated if isinstance(each, str))


def checked(
    window_ns: Any,
    steps: Any,
    ranks: Any,
    tracks: Any,
    categories: Any,
    drop_python: bool,
    drop_args: bool,
    min_duration_ns: Any,
) -> Selection:
    """The arguments of `cut`, in the types that `Selection` declares."""
    shortest = 0 if min_duration_ns is None else _integer("minimum duration", min_duration_ns)
    if shortest < 0:
        raise SpanfoldError(f"the minimum duration {exact_time(shortest)} is negative; give a positive time")
    numbers = _ranges("steps", steps), _ranges("ranks", ranks)
    names = _names("tracks", tracks), _names("categories", categories)
    return Selection(_window(window_ns), *numbers, *names, drop_python, drop_args, shortest or None)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, range | str) else [value]


def _integer(option: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise SpanfoldError(f"{option}: {value!r} is not an integer; give a whole number") from None
    if abs(number) >= INT64_MAX:
        raise SpanfoldError(f"{option}: {number} does not fit in 64 bits; give a smaller number")
    return number


def _window(window: Any) -> tuple[int | None, int | None] | None:
    if window is None:
        return None
    if not isinstance(window, tuple | list) or len(window) != 2:
        raise SpanfoldError(
            f"window_ns: {window!r} is not a window; give (start, end), where one may be None"
        )
    start, end = (None if time is None else _integer("window", time) for time in window)
    return None if start is None and end is None else (start, end)


def _ranges(option: str, numbers: Any) -> list[range] | None:
    """A number, a range or several of either, as sorted ranges that are apart."""
    if numbers is None:
        return None
    pieces: list[range] = []
    for item in _several(numbers):
        if isinstance(item, range) and item.step == 1:
            stop = NO_END if item.stop == NO_END else _integer(option, item.stop)
            pieces.append(range(_integer(option, item.start), stop))
        else:
            singles = (_integer(option, each) for each in (item if isinstance(item, range) else [item]))
            pieces += [range(number, number + 1) for number in singles]
    if not any(pieces):
        raise SpanfoldError(f"the list of {option} is empty; name at least one, or leave the option out")
    return joined(pieces)


def _names(option: str, names: Any) -> list[str] | None:
    if names is None:
        return None
    found = _several(names)
    if not found or not all(isinstance(name, str) for name in found):
        raise SpanfoldError(f"{option}: give one or more names, or leave the option out")
    return found


def joined(pieces: Iterable[range]) -> list[range]:
    ranges: list[range] = []
    for piece in sorted(filter(None, pieces), key=lambda piece: piece.start):
        if ranges and piece.start <= ranges[-1].stop:
            ranges[-1] = range(ranges[-1].start, max(piece.stop, ranges[-1].stop))
        else:
            ranges.append(piece)
    return ranges


def spelled(ranges: Iterable[range]) -> str:
    """As they are typed: `3,5-7,9-`."""
    return ",".join(
        f"{each[0]}" if each[0] == each[-1] else f"{each[0]}-{'' if each.stop == NO_END else each[-1]}"
        for each in ranges
    )


def among(values: Ints, ranges: list[range]) -> Mask:
    edges = np.array([edge for each in ranges for edge in (each.start, each.stop)], np.int64)
    inside: Mask = np.searchsorted(edges, values, "right") % 2 == 1
    return inside


def matches(pattern: str, *names: str | None) -> bool:
    """Whether a name is the pattern, or fits its wildcards, letter case aside."""
    wanted = pattern.casefold()
    folded = (name.casefold() for name in names if name is not None)
    return any(name == wanted or fnmatch.fnmatchcase(name, wanted) for name in folded)


def track_names(header: Header) -> dict[Track, tuple[str, ...]]:
    """What each track answers to. The last is its full name, as `info` prints it."""
    names: dict[int | None, str] = {track.id: track.name for track in header.tracks}
    return {
        track: (track.name,)
        if (process := names.get(track.parent_id)) is None
        else (track.name, process, f"{process} / {track.name}")
        for track in header.tracks
    }


def in_window(batch: pa.RecordBatch, low: int, high: int) -> Mask:
    """The spans that overlap the window, and the points in it. A span with no end counts as a point."""
    start = integers(batch["start_ns"])
    end = start + np.where(is_any(batch["kind"], "span"), integers(batch["duration_ns"], 0), 0)
    inside: Mask = (start != NULL) & (start < high) & ((start >= low) | (end > low))
    return inside


class Sieve:
    """Tests rows against everything but the ranks. A flow point that passes still needs its spans."""

    def __init__(self, selection: Selection, header: Header) -> None:
        self._selection = selection
        self._tracks = [
            track.id
            for track, names in (track_names(header) if selection.tracks else {}).items()
            if any(matches(pattern, *names) for pattern in selection.tracks or ())
        ]

    def passes(self, batch: pa.RecordBatch) -> Mask:
        selection, keep = self._selection, np.ones(batch.num_rows, np.bool_)
        if selection.window_ns:
            keep &= in_window(batch, *selection.limits()) | is_any(batch["kind"], "flow")
        if selection.steps:
            keep &= among(integers(batch["step"]), selection.steps)
        if selection.tracks:
            keep &= np.isin(integers(batch["track_id"]), self._tracks)
        if selection.categories:
            present = batch["category"].dictionary.to_pylist()
            wanted = [name for name in present if any(matches(each, name) for each in selection.categories)]
            keep &= is_any(batch["category"], *wanted) | is_any(batch["kind"], "flow")
        if selection.drop_python:
            keep &= ~is_any(batch["role"], "function")
        if selection.min_duration_ns:
            short = integers(batch["duration_ns"], INT64_MAX) < selection.min_duration_ns
            keep &= ~(short & is_any(batch["kind"], "span", "total"))
        return keep
