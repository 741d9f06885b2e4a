"""Reading KT inputs into plain rows."""

import json

from spanfold.readers import read_location
from spanfold.readers.input import Options
from tests.support import FIXTURES, shared

LORA = FIXTURES / "kt" / "lora.json"
LORA_TABLE = FIXTURES / "kt" / "lora.table.txt"


class Rows:
    def __init__(self, profile):
        self.profile = profile
        self.all = profile.table.to_pylist()
        self.warnings = {notice.code: notice for notice in profile.header.sources[0].warnings}

    def where(self, name=None, **columns):
        wanted = columns | ({"name": name} if name else {})
        return [row for row in self.all if all(row[key] == value for key, value in wanted.items())]

    def one(self, name=None, **columns):
        (row,) = self.where(name, **columns)
        return row

    def column(self, column, name=None, **columns):
        return [row[column] for row in self.where(name, **columns)]

    def time(self, name=None, **columns):
        return sum(self.column("duration_ns", name, **columns))

    def by_step(self, column, name):
        return [sum(self.column(column, name, step=step)) for step in self.column("step", role="step")]

    def parent(self, row):
        return self.one(id=row["parent_id"])

    def children(self, row):
        return self.where(parent_id=row["id"])

    def content(self):
        """The rows without the hash of their file."""
        return [{**row, "source_id": None} for row in self.all]


def read(path, **options):
    return Rows(read_location(str(path), options=Options(**options)))


def read_text(folder, text, encoding="utf-8", **options):
    path = folder / "input"
    path.write_bytes(text.encode(encoding))
    return read(path, **options)


def sample(name):
    return shared(f"formats/kt/samples/{name}")


def stats(timers, layer=0, **others):
    """A stats dict of one layer, from `{"scope.stage": ns or (ns, calls)}`."""
    counters = {"layer_idx": float(layer), "tp_count": 2.0, "wrapper.enabled": 1.0, **others}
    for timer, value in timers.items():
        ns, calls = value if isinstance(value, tuple) else (value, 1)
        counters |= {f"{timer}.total_ns": float(ns), f"{timer}.calls": float(calls), f"{timer}.bytes": 0.0}
    return {"enabled": True, "layers": {layer: counters}}


def args(row):
    return json.loads(row["args"])
