"""Reads a file or a text into plain rows, and writes binary logs."""

import json
import struct

from spanfold.readers import read_location
from tests.support import FIXTURES, shared

US = 1000


class Result:
    def __init__(self, path):
        self.profile = read_location(str(path))
        self.source = self.profile.header.sources[0]
        self.metadata = json.loads(self.source.metadata or "{}")
        self.warnings = {notice.code: notice for notice in self.source.warnings}
        self.rows = self.profile.table.to_pylist()
        for row in self.rows:
            row["args"] = json.loads(row["args"] or "{}")
            parent = None if row["parent_id"] is None else self.rows[row["parent_id"]]
            row["counted"] = row["relation"] == "part" and (parent is None or parent["counted"])

    def where(self, **wanted):
        return [row for row in self.rows if all(row[key] == value for key, value in wanted.items())]

    def one(self, name, **wanted):
        (row,) = self.where(name=name, **wanted)
        return row

    def column(self, column, **wanted):
        return [row[column] for row in self.where(**wanted)]

    def total(self, column, **wanted):
        return sum(filter(None, self.column(column, **wanted)))

    def top(self, **wanted):
        row = max(self.where(**wanted), key=lambda row: row["cycles"])
        return row["name"], row["cycles"]

    def ancestors(self, row):
        names = []
        while row["parent_id"] is not None:
            row = self.rows[row["parent_id"]]
            names.append(row["name"])
        return names

    def timings(self):
        keys = ("name", "parent_id", "relation", "step", "start_ns", "duration_ns", "start_cycle", "cycles")
        return [tuple(row[key] for key in keys) for row in self.rows]


def sample_path(name):
    return shared(f"formats/qnn/samples/{name}")


def sample(name):
    return Result(sample_path(name))


def fixture_text(name):
    return (FIXTURES / "qnn" / name).read_text(encoding="utf-8")


def reading(directory, content, name="profile"):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Result(directory / name)


class LogWriter:
    """Builds a FlatBuffer from its end, as the real writer does. A place is a distance from that end."""

    def __init__(self):
        self.data = b""

    def _put(self, data):
        self.data = data + self.data
        return len(self.data)

    def text(self, text):
        return self._put(struct.pack("<I", len(text)) + text.encode() + b"\0")

    def vector(self, places):
        start = len(self.data) + 4 * len(places)
        offsets = [start - 4 * index - place for index, place in enumerate(places)]
        return self._put(struct.pack(f"<{len(places) + 1}I", len(places), *offsets))

    def table(self, *slots):
        """A slot is None, (format, value) for a scalar, or the place of what it refers to."""
        sizes = [0 if s is None else struct.calcsize(s[0] if isinstance(s, tuple) else "<I") for s in slots]
        place = len(self.data) + 4 + sum(sizes)
        body, offsets = struct.pack("<i", 4 + 2 * len(slots)), []
        for slot in slots:
            offsets.append(0 if slot is None else len(body))
            if slot is not None:
                body += struct.pack(*(slot if isinstance(slot, tuple) else ("<I", place - len(body) - slot)))
        self._put(struct.pack(f"<{len(slots) + 2}H", 4 + 2 * len(slots), len(body), *offsets) + body)
        return place

    def event(self, name, value, unit=1, children=()):
        name = self.text(name) if isinstance(name, str) else name
        return self.table(name, ("<I", 404), ("<Q", value), ("<I", unit), self.vector(children))

    def message(self, method, start, stop, events):
        times = self.table(("<Q", start), ("<Q", stop))
        return self.table(None, ("<B", method), times, None, self.vector(events))

    def header(self, scale=1e-6):
        return self.table(("<f", scale), ("<Q", 1), ("<Q", 2), None, self.text("v1"), self.text("v2"))

    def finish(self, header, messages):
        root = self.table(header, self.vector(messages))
        return struct.pack("<2I", len(self.data) + 4, len(self.data) + 4 - root) + self.data
