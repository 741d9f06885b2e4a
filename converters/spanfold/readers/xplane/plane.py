"""One plane of an XPlane file: a host or a device, with its lines of events."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, find, integers, labels, nullable
from spanfold.model.columns import BATCH_ROWS
from spanfold.readers.binary.wire import Messages, Slices
from spanfold.readers.events.columns import in_range
from spanfold.readers.xplane.stats import Stats, Table
from spanfold.support.limits import MIB

_DEVICE = re.compile(r"/device:(\w+):(.*)", re.DOTALL)
_BATCH_BYTES = 8 * MIB


class Line(NamedTuple):
    id: int
    name: str
    title: str
    timestamp_ns: int


class Plane:
    def __init__(self, message: Slices) -> None:
        fields = Messages(message)
        self.name: str = fields.nested(2).text()[0].as_py()
        device = _DEVICE.fullmatch(self.name)
        # "GPU", "TPU" or the like; None for a host.
        self.device = device[1] if device and device[1] != "CPU" else None
        self.title = f"{device[1]} {device[2]}" if device else self.name
        self.stat_names, self.metadata = Table.of(fields, 5), Table.of(fields, 4)
        self.shared_stats = Stats(self.metadata.entries, 5, self.stat_names)
        self.display_names = self.metadata.entries.nested(4).text()
        _, lines = fields.children(3)
        names, titles = (lines.nested(field).text().to_pylist() for field in (2, 11))
        self.lines = list(map(Line, lines.number(1).tolist(), names, titles, lines.number(3).tolist()))
        self._line, self._events = lines.repeated(4)

    def batches(self) -> Iterator[tuple[Ints, Slices]]:
        """Runs of events, and the line of each event."""
        sizes, first = np.cumsum(self._events.end - self._events.start), 0
        while first < len(sizes):
            last = min(first + BATCH_ROWS, int(np.searchsorted(sizes, sizes[first] + _BATCH_BYTES)))
            yield self._line[first:last], self._events.take(slice(first, last))
            first = last


class Events:
    """Some events of a plane. Each has its own stats, and those of its metadata."""

    def __init__(self, plane: Plane, line: Ints, messages: Slices) -> None:
        self.plane, self.line, self.messages = plane, line, messages
        fields = Messages(messages)
        self.metadata = find(plane.metadata.ids, fields.number(1))
        self.offset_ps, self.duration_ps = fields.number(2), fields.number(3)
        # An event that counts occurrences has no start.
        self.calls = fields.number(5, absent=NULL)
        self.sound = in_range(self.offset_ps) & in_range(self.duration_ps) & (self.duration_ps >= 0)
        self.sound &= (self.calls >= 0) | (self.calls == NULL)
        self.stats = Stats(fields, 4, plane.stat_names)

    def number(self, stat: str) -> Ints:
        own, shared = self.stats.number(stat), self.plane.shared_stats.number(stat)
        return np.where(own == NULL, np.append(shared, NULL)[self.metadata], own)

    def text(self, stat: str) -> pa.DictionaryArray:
        own, shared = self.stats.text(stat), self.plane.shared_stats.text(stat)
        return first_of(own, shared.take(nullable(self.metadata, -1))) if len(shared.dictionary) else own


def first_of(*columns: pa.DictionaryArray) -> pa.DictionaryArray:
    """For each row, the first text that is not null."""
    codes, before = np.full(len(columns[0]), -1), 0
    for column in columns:
        own = integers(column.indices, -1)
        codes = np.where((codes < 0) & (own >= 0), own + before, codes)
        before += len(column.dictionary)
    return labels(codes, pa.concat_arrays([column.dictionary for column in columns]))


def extracted(column: pa.DictionaryArray, pattern: str) -> pa.DictionaryArray:
    """What the group `found` of a regular expression matches in each text, or null."""
    found = pc.struct_field(pc.extract_regex(column.dictionary, pattern), "found")
    return labels(integers(column.indices, -1), found)


def number_in(column: pa.DictionaryArray, before: str) -> Ints:
    """The digits after what `before` matches in each text, or NULL."""
    digits = extracted(column, before + r"(?P<found>\d{1,18})(?:\D|$)")
    return np.append(integers(digits.dictionary.cast(pa.int64())), NULL)[integers(digits.indices, -1)]
