"""A profile's rows as objects, to ask questions of."""

import json
from types import SimpleNamespace

from tests.support import FIXTURES

US, MS = 1_000, 1_000_000


def fixture(name):
    return (FIXTURES / "ggml" / name).read_text(encoding="utf-8")


class Rows(list):
    def __init__(self, profile):
        super().__init__(SimpleNamespace(**row) for row in profile.table.to_pylist())
        self.source = profile.header.sources[0]
        self.warnings = {notice.code: notice.count for notice in self.source.warnings}
        self.roots = [row for row in self if row.parent_id is None]
        for row in self:
            row.args, row.children = json.loads(row.args or "{}"), []
            row.parent = None if row.parent_id is None else self[row.parent_id]
            row.counted = row.relation == "part" and (row.parent is None or row.parent.counted)
            if row.parent:
                row.parent.children.append(row)

    def where(self, **wanted):
        return [row for row in self if all(getattr(row, key) == value for key, value in wanted.items())]

    def one(self, name, **wanted):
        (row,) = self.where(name=name, **wanted)
        return row


def total(rows, column="duration_ns"):
    return sum(getattr(row, column) for row in rows)


def values(rows, column):
    return [getattr(row, column) for row in rows]
