"""The tables of `summary --by` that have columns of their own, and the words around them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pyarrow as pa

from spanfold.analysis.database import Database

Style = Literal["amount", "part", "size", "share", "count", "number", "text", "place", "mark", "labels"]


class Finding(NamedTuple):
    """A sentence that a summary may open with. `size` is the time that it is about."""

    size: float
    text: str


def _nothing(database: Database) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Table:
    """How a table is shown. Its rows are those of `sql/by_NAME.sql`, and have a `name` and a `total`.

    People see the `title`, each row's name and those of the `shown` columns that have a value, each under its
    heading, and then the `findings` and the `notes`. An `amount` is in the row's `unit`, or else in
    nanoseconds. A `part` is one with its share of `total`, and a `place` is text that is shown only if the
    rows differ in it. Where there is no row, `missing` says what to record.
    """

    title: str
    shown: Mapping[str, tuple[str, Style]]
    missing: str
    findings: Callable[[Database], Iterable[Finding]] = _nothing
    notes: Callable[[Database], Iterable[str]] = _nothing
    # It takes the time between pieces of device work for idle time, which a cut can make untrue.
    shows_idle: bool = False
    # For rows that are not just a query's.
    make: Callable[[Database], pa.Table] | None = None
    # Columns that depend on the profile, each shown under its own name.
    more_places: Callable[[Database], Iterable[str]] = _nothing
    # The column that a chart draws.
    bar: str = "total"
