"""A profile that is being asked about, and the form of a table that answers."""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import pyarrow as pa

from spanfold.analysis.catalog import TABLES
from spanfold.model.profile import Profile
from spanfold.trees.records import COMMON, Records, load

Style = Literal["amount", "size", "share", "count", "number", "text", "place"]
_T = TypeVar("_T")


class Subject:
    """Keeps what several answers need, so that each is worked out once. `columns` load with `records`."""

    def __init__(self, profile: Profile, layer_token: str | None = None, columns: Sequence[str] = ()) -> None:
        self.profile, self.layer_token, self._columns = profile, layer_token, columns
        self._made: dict[Callable[[Subject], Any], Any] = {}

    @cached_property
    def records(self) -> Records:
        """Every span and total, of all ranks at once."""
        return load(self.profile, (*COMMON, *self._columns))

    def once(self, make: "Callable[[Subject], _T]") -> _T:
        if make not in self._made:
            self._made[make] = make(self)
        made: _T = self._made[make]
        return made

    def table(self, by: str) -> pa.Table:
        """One of the catalog's `TABLES`."""
        return self.once(described(by).make)


@dataclass(frozen=True)
class Table:
    """A `summary --by` with columns of its own, among them `name` and `total`.

    The terminal shows `title`, then each row's `label` and those of the `shown` columns that have a value,
    each under its heading, then the `notes`. An `amount` is in the row's `unit`, or else in nanoseconds,
    and a `place` is text that is shown only if the rows differ in it.
    Where there is no row, `missing` says what to record.
    """

    make: Callable[[Subject], pa.Table]
    title: str
    shown: Mapping[str, tuple[str, Style]]
    missing: str
    label: Callable[[Mapping[str, Any]], str] = lambda row: str(row["name"])
    notes: Callable[[Subject], Iterable[str]] = lambda subject: ()


def described(by: str) -> Table:
    found: Table = importlib.import_module(f"spanfold.analysis.{TABLES[by]}").TABLE
    return found
