"""A profile in DuckDB. Each query gets the relations that it names, and only the columns that it mentions.

`records` is streamed from the profile, so it may be larger than memory. Any other relation is a file in
`sql/` or a function in `relations.py`, and is made when a query first needs it.
"""

import importlib
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
import pyarrow as pa

from spanfold.analysis import relations
from spanfold.errors import SpanfoldError, warn
from spanfold.model.cache import cached
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.support.workers import jobs
from spanfold.trees.records import TIMED

if TYPE_CHECKING:
    from spanfold.analysis.tables import Table

Row = dict[str, Any]
_T = TypeVar("_T")

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Past this, DuckDB works on disk.
    "memory_limit": "700MB",
    "preserve_insertion_order": True,
    # A stream has no statistics, so our queries join in the order written: the larger side comes first.
    "disabled_optimizers": "join_order,build_side_probe_side",
}
_SETUP = """
set enable_external_access = false;
set enable_progress_bar = false;
-- The length of the part of an interval that lies after a time.
create macro beyond(time_ns, start_ns, end_ns) as greatest(end_ns - greatest(start_ns, time_ns), 0);
"""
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

    def __init__(self, profile: Profile, layer_token: str | None = None) -> None:
        self.profile, self.layer_token = cached(profile), layer_token
        self._scratch = tempfile.TemporaryDirectory(prefix="spanfold-")
        self.connection = duckdb.connect(
            config=_SETTINGS | {"threads": jobs(), "temp_directory": self._scratch.name}
        )
        self.connection.execute(_SETUP)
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
            tables["paths"] = relations.paths(self, words)
        walked = {
            name: column(self)
            for name, column in relations.RECORD_COLUMNS.items()
            if name in words and "records" in named
        }
        for name, table in tables.items():
            self.connection.register(name, _Stream(table.schema, table.to_batches, self._refusals))
        self.stream_records([name for name in schema_of(self.profile).names if name in words], walked)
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

    def stream_records(
        self, columns: list[str], walked: dict[str, relations.RecordColumn], schema: pa.Schema | None = None
    ) -> None:
        """Let `records` be these columns. Any other in `schema` is there, but is not read."""
        profile, stored = self.profile, schema_of(self.profile)
        read = list(dict.fromkeys(["kind", *columns, *(n for each in walked.values() for n in each.reads)]))
        fields = [*map(stored.field, dict.fromkeys(["kind", *columns]))]
        shape = schema or pa.schema([*fields, *((name, each.type) for name, each in walked.items())])

        def batches() -> Iterator[pa.RecordBatch]:
            first = 0
            for batch in scan(profile, read):
                made = {name: batch[name] for name in read}
                made |= {name: each.make(batch, first) for name, each in walked.items()}
                yield pa.record_batch(
                    [made[f.name] if f.name in made else pa.nulls(len(batch), f.type) for f in shape], shape
                )
                first += int(TIMED.test(batch).sum()) if walked else 0

        self.connection.register("records", _Stream(shape, batches, self._refusals))

    def run(self, sql: str, parameters: dict[str, Any] | None = None) -> pa.Table:
        try:
            result = self.connection.sql(sql, params=parameters or None)
            return pa.table({}) if result is None else result.to_arrow_table()
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if self._refusals:
                raise self._refusals.pop() from error
            if isinstance(
                error, duckdb.OutOfRangeException | duckdb.ConversionException | duckdb.IOException
            ):
                raise SpanfoldError(f"cannot answer: {first_line(error)}") from error
            raise


class _Stream:
    """Batches that DuckDB can scan any number of times."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Any], refusals: list[SpanfoldError]) -> None:
        self._schema, self._batches, self._refusals = schema, batches, refusals

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._checked()).__arrow_c_stream__()

    def _checked(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._batches()
        except SpanfoldError as error:
            self._refusals.append(error)
            raise


def first_line(error: Exception) -> str:
    """DuckDB's message, without the copy of the query below it."""
    return " ".join(str(error).partition("\n\n")[0].partition("\nLINE ")[0].split())


def described(by: str) -> "Table":
    found: Table = importlib.import_module(f"spanfold.analysis.tables.by_{by}").TABLE
    return found
