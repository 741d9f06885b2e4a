"""A profile in DuckDB. Each query gets the relations that it names, and only the columns that it mentions.

`records` is streamed from the profile, so it may be larger than memory: see `streams.py`. Any other relation
is a file in `sql/` or a function in `relations.py`, and is made when a query first needs it.
"""

import contextlib
import importlib
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
import pyarrow as pa

from spanfold.analysis import relations, streams, walked
from spanfold.errors import SpanfoldError, warn
from spanfold.model.cache import cached
from spanfold.model.columns import SCHEMA
from spanfold.model.profile import Profile
from spanfold.support.workers import jobs

if TYPE_CHECKING:
    from spanfold.analysis.tables import Table

Row = dict[str, Any]
_T = TypeVar("_T")

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Past this, DuckDB works on disk.
    "memory_limit": "400MB",
    "preserve_insertion_order": True,
    # A stream has no statistics, so our queries join in the order written: the larger side comes first.
    "disabled_optimizers": "join_order,build_side_probe_side",
}
_SETUP = """
set enable_external_access = false;
-- The length of the part of an interval that lies after a time.
create macro beyond(time_ns, start_ns, end_ns) as greatest(end_ns - greatest(start_ns, time_ns), 0);
-- The mean of a list without its largest value, or with under five values their median.
create macro steady_mean(xs) as if(len(xs) < 5, list_median(xs), list_avg(list_sort(xs)[:-2]));
"""
# A number past 64 bits, a full disk or too little memory.
_LIMITS = (
    duckdb.OutOfRangeException,
    duckdb.ConversionException,
    duckdb.IOException,
    duckdb.OutOfMemoryException,
)
_COMMENT = re.compile(r"--.*")
_LOCAL = re.compile(r"(\w+) as (?:materialized )?\(")
_RELATION = re.compile(r"\b(?:from|join)\s+(\w+)")


@cache
def definition(name: str) -> str | None:
    """The query in `sql/NAME.sql`."""
    file = resources.files(__package__) / "sql" / f"{name}.sql"
    return file.read_text("utf-8") if file.is_file() else None


class Database:
    """Keeps what several answers need, so that each is worked out once."""

    def __init__(
        self, profile: Profile, layer_token: str | None = None, case_labels: Sequence[str] = ()
    ) -> None:
        self.profile: Profile = cached(profile)
        self.layer_token = layer_token
        self.case_labels: Sequence[str] = case_labels
        self._scratch = tempfile.TemporaryDirectory(prefix="spanfold-")
        self.connection = duckdb.connect(
            config=_SETTINGS | {"threads": jobs(), "temp_directory": self._scratch.name}
        )
        self.connection.execute(_SETUP)
        # In a notebook without ipywidgets, DuckDB has no progress bar, and refuses to turn it off.
        with contextlib.suppress(duckdb.InvalidInputException):
            self.connection.execute("set enable_progress_bar = false")
        self._made: dict[Callable[[Database], Any], Any] = {}
        self._tables: dict[str, pa.Table] = {}
        self._relations: set[str] = set()
        # Why the scan of the profile stopped. DuckDB would report that in words of its own.
        self._refusals: list[SpanfoldError] = []

    def __del__(self) -> None:
        self.connection.close()
        self._scratch.cleanup()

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
            layout, cuts = described(by), (cut for each in self.profile.header.sources for cut in each.cuts)
            if layout.shows_idle and (cut := next(filter(relations.DROPS_WORK.match, cuts), None)):
                warn(
                    f"the profile was cut ({cut}), and any device work that this left out counts as idle time"
                )
            self._tables[by] = layout.make(self) if layout.make else self.query(f"from by_{by}")
        return self._tables[by]

    def query(self, sql: str, **given: Any) -> pa.Table:
        """Of `given`, an Arrow table is a relation of that name, and anything else the parameter `$name`."""
        code = _COMMENT.sub("", sql)
        tables = {name: each for name, each in given.items() if isinstance(each, pa.Table)}
        named, words = (
            set(_RELATION.findall(code)) - tables.keys() - set(_LOCAL.findall(code)),
            set(re.findall(r"\w+", code)),
        )
        self.prepare(sorted(named))
        if "paths" in named:
            tables["paths"] = walked.paths(self, words)
        scanned = named & streams.ROLES.keys()
        added = {
            name: make(self) for name, make in relations.RECORD_COLUMNS.items() if name in words and scanned
        }
        for name, table in tables.items():
            self.register(name, table.schema, table.to_batches)
        for name in scanned:
            columns = [each for each in SCHEMA.names if each in words]
            self.register(name, *streams.records(self.profile, columns, added, streams.ROLES[name]))
        known = relations.PARAMETERS | given
        return self.run(sql, {name: known[name] for name in re.findall(r"\$([a-z_]+)", code)})

    def rows(self, sql: str, **given: Any) -> list[Row]:
        return list(self.query(sql, **given).to_pylist())

    def prepare(self, names: Collection[str]) -> None:
        """Make those of `names` that are relations."""
        for name in names:
            if name in self._relations:
                continue
            if name in relations.MADE:
                self.query(f"create table {name} as from made", made=relations.MADE[name](self))
            elif sql := definition(name):
                self.query(f"create table {name} as {sql}")
            self._relations.add(name)

    def register(self, name: str, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]) -> None:
        self.connection.register(name, streams.Stream(schema, batches, self._refusals))

    def run(self, sql: str, parameters: dict[str, Any] | None = None) -> pa.Table:
        try:
            with contextlib.suppress(duckdb.OutOfMemoryException):
                return self._result(sql, parameters)
            self.connection.execute("reset memory_limit")  # not every operator can work on disk
            return self._result(sql, parameters)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if self._refusals:
                raise self._refusals.pop() from error
            if isinstance(error, _LIMITS):
                raise SpanfoldError(f"cannot answer: {first_line(error)}") from error
            raise

    def _result(self, sql: str, parameters: dict[str, Any] | None) -> pa.Table:
        result = self.connection.sql(sql, params=parameters or None)
        return pa.table({}) if result is None else result.to_arrow_table()


def first_line(error: Exception) -> str:
    """DuckDB's message, without the copy of the query below it."""
    return " ".join(str(error).partition("\n\n")[0].partition("\nLINE ")[0].split())


def described(by: str) -> "Table":
    found: Table = importlib.import_module(f"spanfold.analysis.tables.by_{by}").TABLE
    return found
