"""Pairs the entries of two profiles, a section at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.summary import figures
from spanfold.errors import warn
from spanfold.model.arrays import Ints, Mask, integers
from spanfold.trees.records import Floats

_TEXTS = (
    "producer",
    "basis",
    "unit",
    "lane",
    "new_producer",
    "new_basis",
    "new_unit",
    "compared",
    "name",
    "status",
)
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _TEXTS),
        *(
            (name, pa.float64())
            for name in ("base", "new", "change", "base_share", "new_share", "share_change")
        ),
        *((name, pa.int64()) for name in ("base_calls", "new_calls")),
    ]
)
_NOTHING = pa.schema([("name", pa.string()), ("self", pa.float64()), ("calls", pa.int64())]).empty_table()


class Section(NamedTuple):
    producer: str | None
    basis: str | None
    unit: str
    lane: str | None

    def __str__(self) -> str:
        what = "time" if self.unit == "ns" else self.unit
        return " ".join(filter(None, [self.basis, what, self.lane and f"in {self.lane}"]))


# Each section's `name`, `self` and `calls`.
Sections = Mapping[Section, pa.Table]


def sections_of(table: pa.Table) -> dict[Section, pa.Table]:
    """`table` split into its sections."""
    return {Section(*key): part for key, part in figures.parts_by(table, Section._fields)}


def amounts(before: Sections, after: Sections) -> pa.Table:
    parts = [SCHEMA.empty_table()]
    for section in {**before, **after}:
        if section not in before or section not in after:
            whose = "base" if section in before else "new"
            warn(f"only the {whose} profile has {section}, so it cannot be compared")
        parts.append(_paired(section, section, before.get(section, _NOTHING), after.get(section, _NOTHING)))
    return pa.concat_tables(parts)


def shares(before: Sections, after: Sections) -> pa.Table:
    (ours, old), (theirs, new) = (next(iter(side.items())) for side in (before, after))
    warn(
        f"comparing shares, not amounts: the base is {ours} ({ours.producer}) "
        f"and the new profile is {theirs} ({theirs.producer})"
    )
    return _paired(ours, theirs, old, new)


def _paired(ours: Section, theirs: Section, old: pa.Table, new: pa.Table) -> pa.Table:
    """A row for each name that has time on either side, the largest change first."""
    names = pa.concat_tables([old.select(["name"]), new.select(["name"])])["name"]
    encoded = names.combine_chunks().dictionary_encode()
    old_rows, new_rows = np.split(integers(encoded.indices), [len(old)])

    def spread(side: pa.Table, rows: Ints, column: str) -> Floats:
        values = np.full(len(encoded.dictionary), np.nan)
        values[rows] = side[column].cast(pa.float64(), safe=False).to_numpy()
        return values

    was, now = spread(old, old_rows, "self"), spread(new, new_rows, "self")
    added, removed = np.isnan(was), np.isnan(now)
    # A cost model covers only some of the work, so its shares are of what both sides have.
    only_matched = (ours.basis == "predicted") != (theirs.basis == "predicted")
    old_share, new_share = (_fractions(each, only_matched & (added | removed)) for each in (was, now))
    change = np.nan_to_num(now) - np.nan_to_num(was)
    alike = ours.unit == theirs.unit and (ours == theirs or ours.unit == "ns")
    columns = {
        "base": was,
        "new": now,
        "change": change if alike else change * np.nan,
        "base_share": np.where(added, np.nan, old_share),
        "new_share": np.where(removed, np.nan, new_share),
        "share_change": new_share - old_share,
        "base_calls": spread(old, old_rows, "calls"),
        "new_calls": spread(new, new_rows, "calls"),
    }
    rows = np.flatnonzero((np.nan_to_num(was) != 0) | (np.nan_to_num(now) != 0))
    rows = rows[np.argsort(-np.abs(change if ours == theirs else new_share - old_share)[rows], kind="stable")]
    same = ours._asdict() | {f"new_{field}": value for field, value in theirs._asdict().items()}
    same["compared"] = "amount" if ours == theirs else "share"
    texts = {name: pa.repeat(pa.scalar(value, pa.string()), len(rows)) for name, value in same.items()}
    texts["name"] = encoded.dictionary.take(rows)
    texts["status"] = pa.array(["matched", "added", "removed"]).take((added + 2 * removed)[rows])
    numbers = {name: pa.array(each[rows], from_pandas=True) for name, each in columns.items()}
    return pa.table(texts | numbers).select(SCHEMA.names).cast(SCHEMA)


def _fractions(values: Floats, left_out: Mask) -> Floats:
    kept = np.where(left_out, np.nan, np.nan_to_num(values))
    return kept / (np.nansum(kept) or np.nan)


def total(table: pa.Table, column: str, status: str | None = None) -> float:
    """The sum of a column, over the rows that have `status` if one is given."""
    values = table[column].filter(pc.equal(table["status"], status)) if status else table[column]
    return float(pc.sum(values).as_py() or 0)


def unmatched(table: pa.Table) -> tuple[float, float]:
    """The share of the base that was removed, and of the new profile that was added, in one section."""
    return (
        total(table, "base", "removed") / (total(table, "base") or 1),
        total(table, "new", "added") / (total(table, "new") or 1),
    )
