"""A profile in DuckDB. Each query gets the relations that it names, and only the columns that it mentions.

`records` is streamed from the profile, so it may be larger than memory: see `streams.py`. Any other relation
is a file in `sql/` or a function in `relations.py`, and is made when a query first needs it.
"""

import importlib
import re
from collections.abc import Callable, Collection
from functools import cache, cached_property
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from spanfold.analysis import relations, streams, walked
from spanfold.errors import warn
from spanfold.model.cache import cached, widened
from spanfold.model.columns import SCHEMA
from spanfold.model.cuts import DROPS_WORK, cut_like
from spanfold.model.profile import Profile, known_rows

if TYPE_CHECKING:
    from spanfold.analysis.connection import Connection
    from spanfold.analysis.tables import Table

Row = dict[str, Any]
_T = TypeVar("_T")

_COMMENT = re.compile(r"--.*")
_LOCAL = re.compile(r"(\w+) as (?:materialized )?\(")
_RELATION = re.compile(r"\b(?:from|join)\s+(\w+)")


@cache
def _definitions() -> dict[str, str]:
    files = (file for file in (resources.files(__package__) / "sql").iterdir() if file.name.endswith(".sql"))
    return {file.name.removesuffix(".sql"): file.read_text("utf-8") for file in files}


class Database:
    """Keeps what several answers need, so that each is worked out once."""

    def __init__(self, profile: Profile, layer_token: str | None = None) -> None:
        self.cached: Profile = cached(profile)
        self.profile: Profile = widened(self.cached)
        self.layer_token = layer_token
        self._made: dict[Callable[[Database], Any], Any] = {}
        self._tables: dict[str, pa.Table] = {}
        self._relations: set[str] = set()

    @cached_property
    def connection(self) -> "Connection":
        """DuckDB is imported here, so that the pass over the trees can have begun."""
        from spanfold.analysis.connection import Connection

        return Connection(known_rows(self.cached) or 0)

    def once(self, make: "Callable[[Database], _T]") -> _T:
        if make not in self._made:
            self._made[make] = make(self)
        made: _T = self._made[make]
        return made

    def forget(self) -> None:
        """Free what Python holds. The relations stay, and anything else is made again if it is needed."""
        self._made.clear()

    def table(self, by: str) -> pa.Table:
        """One of the catalog's `TABLES`."""
        if by not in self._tables:
            layout = described(by)
            if layout.shows_idle:
                self.once(_warn_of_false_gaps)
            self._tables[by] = layout.make(self) if layout.make else self.query(f"from by_{by}")
        return self._tables[by]

    def query(self, sql: str, **given: Any) -> pa.Table:
        """`sql` is a query, or the name of one in `sql/`.

        Of `given`, an Arrow table is a relation of that name, a `Choice` is a stream of those records, and
        anything else is the parameter `$name`.
        """
        sql = _definitions().get(sql, sql)
        code = _COMMENT.sub("", sql)
        words = set(re.findall(r"\w+", code))
        named = set(_RELATION.findall(code)) - given.keys() - set(_LOCAL.findall(code))
        self.prepare(sorted(named))
        given |= {name: relations.SOME_RECORDS[name](self) for name in named & relations.SOME_RECORDS.keys()}
        if "paths" in named:
            given["paths"] = walked.paths(self, words)
        # These may run queries of their own, which would replace what is registered.
        scans = any(isinstance(each, streams.Choice) for each in given.values())
        wanted = [name for name in relations.RECORD_COLUMNS if scans and name in words]
        added = {name: relations.RECORD_COLUMNS[name](self) for name in wanted}
        stored = [name for name in SCHEMA.names if name in words]
        for name, each in given.items():
            if isinstance(each, pa.Table):
                self.connection.register(name, each.schema, each.to_batches)
            elif isinstance(each, streams.Choice):
                self.connection.register(name, *streams.records(self.cached, stored, added, each))
        known = relations.PARAMETERS | given
        return self.connection.run(sql, {name: known[name] for name in re.findall(r"\$([a-z_]+)", code)})

    def rows(self, sql: str, **given: Any) -> list[Row]:
        return list(self.query(sql, **given).to_pylist())

    def prepare(self, names: Collection[str]) -> None:
        """Make those of `names` that are relations."""
        for name in names:
            if name in self._relations:
                continue
            if name in relations.MADE:
                self.query(f"create table {name} as from made", made=relations.MADE[name](self))
            elif sql := _definitions().get(name):
                self.query(f"create table {name} as {sql}")
            self._relations.add(name)


def launches_lost(database: Database) -> int:
    return int(sum(row["launches"] for row in database.rows("from lost_launches")))


def _warn_of_false_gaps(database: Database) -> None:
    if cut := cut_like(DROPS_WORK, *database.profile.header.sources):
        warn(f"the profile was cut ({cut}), and any device work that this left out counts as idle time")
    if lost := launches_lost(database):
        warn(
            f"the profiler lost the kernels of {lost:,} of the launches, so busy and idle time are wrong; "
            "record fewer steps, so that its buffer does not fill"
        )


def described(by: str) -> "Table":
    found: Table = importlib.import_module(f"spanfold.analysis.tables.by_{by}").TABLE
    return found
