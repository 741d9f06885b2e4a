"""Pairs the entries of two profiles, a section at a time."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.database import Database
from spanfold.analysis.summary import figures
from spanfold.errors import warn


class Section(NamedTuple):
    producer: str | None
    basis: str | None
    unit: str
    lane: str | None

    def __str__(self) -> str:
        what = "time" if self.unit == "ns" else self.unit
        return " ".join(filter(None, [self.basis, what, self.lane and f"in {self.lane}"]))


def sections_of(table: pa.Table) -> dict[Section, pa.Table]:
    """`table` split into its sections."""
    return {Section(*key): part for key, part in figures.parts_by(table, Section._fields)}


def paired(database: Database, old: pa.Table, now: pa.Table) -> pa.Table:
    """`old` and `now` have the section, `name`, `self` and `calls` of each entry."""
    before, after = sections_of(old), sections_of(now)
    if by_share := before.keys().isdisjoint(after):
        ours, theirs = next(iter(before)), next(iter(after))
        warn(
            f"comparing shares, not amounts: the base is {ours} ({ours.producer}) "
            f"and the new profile is {theirs} ({theirs.producer})"
        )
    for section in () if by_share else before | after:
        if section not in before or section not in after:
            whose = "base" if section in before else "new"
            warn(f"only the {whose} profile has {section}, so it cannot be compared")
    return database.query("changes", old=old, now=now, by_share=by_share)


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
