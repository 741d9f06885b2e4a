"""A trace's times while they are checked and put right, still in file order."""

from collections import defaultdict
from typing import Any

import msgspec
import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask
from spanfold.model.header import Notices
from spanfold.readers.chrome.classes import Classes
from spanfold.readers.chrome.events import Events
from spanfold.support.text import microseconds

_HOUR_NS = 3600 * 10**9


class Draft:
    def __init__(self, events: Events, classes: Classes, notices: Notices) -> None:
        self.events, self.classes, self.notices = events, classes, notices
        self.code = events.class_code.view().copy()
        self.start = events.start.view().copy()
        self.duration = events.duration.view().copy()
        # Metadata events go to the header, and an end event becomes part of its span.
        self.dropped: Mask = classes.where("phase", "M")[self.code]
        # Members to add to an event's `args` or `extra`.
        self.added: dict[str, dict[int, dict[str, Any]]] = {
            "args": defaultdict(dict),
            "extra": defaultdict(dict),
        }

    def rows(self, column: str, *wanted: str | None) -> Ints:
        return np.flatnonzero(self.classes.where(column, *wanted)[self.code])

    def warn(self, rows: Ints, code: str, message: str) -> None:
        if len(rows):
            self.notices.add(code, message, self.events.place(int(rows[0])), len(rows))

    def demote(self, rows: Ints, code: str, message: str) -> None:
        """Keep these events as `other` records."""
        rows = rows[self.code[rows] < self.classes.count]
        self.code[rows] += self.classes.count
        self.warn(rows, code, f"{message}; kept as an `other` record")

    def _modelled(self) -> Mask:
        modelled = ~self.classes.where("kind", "other")
        modelled[: self.classes.count] |= self.classes.where("phase", "E", "e")[: self.classes.count]
        return modelled

    def check_zero_starts(self) -> None:
        """Kineto writes 0 where the device gave no time. Such an event gets no start."""
        start, modelled = self.start, self._modelled()[self.code]
        zero = np.flatnonzero((start == 0) & modelled)
        if len(zero):
            others = (start != 0) & (start != NULL) & modelled
            if others.any() and start.min(initial=INT64_MAX, where=others) >= _HOUR_NS:
                start[zero] = NULL
                self.demote(zero, "zero-start", "`ts` is 0, hours before the other events")

    def place_in_time(self, base: int) -> None:
        """Add the base time. An event with no usable `ts` gets no start."""
        start, modelled = self.start, self._modelled()
        outside = np.flatnonzero((start >= INT64_MAX - max(base, 0)) | (start <= NULL - min(base, 0)))
        for row in outside[start[outside] != NULL].tolist():
            self.events.odd_starts[row] = microseconds(int(start[row])).encode()
        start += base
        start[outside] = NULL
        self.demote(outside[modelled[self.code[outside]]], "no-start", "`ts` is missing or not a time")
        for row, text in self.events.odd_starts.items():
            self.added["extra"][row]["written ts"] = msgspec.Raw(text)

    def check_durations(self) -> None:
        """Only a span keeps a duration, and one that cannot be true becomes 0."""
        duration, odd = self.duration, self.events.odd_durations
        complete = (self.classes.where("phase", "X") & self.classes.where("kind", "span"))[self.code]
        written = duration != NULL
        written[list(odd)] = True
        self.demote(np.flatnonzero(complete & ~written), "no-duration", "a complete event has no `dur`")
        impossible = np.flatnonzero(
            complete & written & ((duration < 0) | (self.start >= INT64_MAX - duration))
        )
        self.warn(
            impossible,
            "bad-duration",
            "`dur` is negative, out of range or not a number; kept with duration 0 and the value in args",
        )
        stray = np.flatnonzero(written & ~complete & ~self.dropped)
        begins = self.classes.where("kind", "span")[self.code[stray]]
        for column, key, rows, value in (
            ("args", "written dur", impossible, 0),
            ("extra", "written dur", stray[begins], NULL),
            ("extra", "dur", stray[~begins], NULL),
        ):
            for row in rows.tolist():
                self.added[column][row][key] = msgspec.Raw(
                    odd.get(row) or microseconds(int(duration[row])).encode()
                )
            duration[rows] = value
