"""An SQLite file's tables as Arrow batches. Any table or column may be missing. The file is never changed."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import pyarrow as pa

from spanfold.model.arrays import decoded, find, integers, labels, nullable
from spanfold.model.columns import BATCH_ROWS
from spanfold.readers.input import Input, content_id
from spanfold.support.files import temporary_path, writing

_DAMAGED = "the SQLite file is cut short or damaged"


class Lookup:
    """Columns of a table that other tables refer to by `id`."""

    def __init__(
        self, database: "Database", table: str, numbers: str = "", texts: str = "", where: str = ""
    ) -> None:
        batches = database.batches(table, f"id {numbers}", texts, where)
        whole = pa.Table.from_batches(batches, _schema(f"id {numbers}", texts))
        # Not SQL's `order by`, which puts an id that is stored as the text 10 before 2.
        listed = integers(whole["id"].combine_chunks())
        if (listed[1:] < listed[:-1]).any():
            whole = whole.take(listed.argsort(kind="stable"))
        whole = whole.slice(whole["id"].null_count)  # a row with no id would be found by every null
        ids, *self._columns = (column.combine_chunks() for column in whole.columns)
        self._ids = integers(ids)

    def text(self, ids: pa.Array) -> pa.DictionaryArray:
        return labels(find(self._ids, integers(ids)), self._columns[-1])

    def numbers(self, ids: pa.Array) -> list[pa.Array]:
        rows = nullable(find(self._ids, integers(ids)), -1)
        return [column.take(rows) for column in self._columns]


class Database:
    def __init__(
        self, connection: adbc.AdbcConnection, cleanup: contextlib.ExitStack, source_id: str
    ) -> None:
        self._connection, self._cleanup, self.source_id = connection, cleanup, source_id
        # Views and virtual tables are left out: they could run for ever.
        self.tables: dict[str, set[str]] = {}
        listed = self._batches(
            "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c"
            " where t.type = 'table' and t.rootpage > 0"
        )
        for table, column in _tuples(listed):
            self.tables.setdefault(table, set()).add(column)

    def batches(
        self, table: str, numbers: str, texts: str = "", clause: str = ""
    ) -> Iterator[pa.RecordBatch]:
        """The columns named in `numbers` and `texts`. One that the table lacks is null, or empty text.

        `a|b` is the first of several columns that is not null, under the name `a`.
        """
        if table not in self.tables:
            return

        def column(names: str) -> str:
            present = [f'"{name}"' for name in names.split("|") if name in self.tables[table]]
            return f"coalesce({', '.join(present)})" if len(present) > 1 else (*present, "null")[0]

        schema, values = _schema(numbers, texts), list(map(column, numbers.split()))
        # The driver takes a column's type from its first rows, so text is never null.
        values += [f"ifnull(cast({column(name)} as text), '')" for name in texts.split()]
        for batch in self._batches(f"select {', '.join(values)} from {_quoted(table)} {clause}"):
            yield pa.record_batch(list(map(_as, schema.types, batch.columns)), schema)

    def rows(self, table: str, numbers: str, texts: str = "", clause: str = "") -> Iterator[tuple[Any, ...]]:
        """`batches`, for small tables."""
        return _tuples(self.batches(table, numbers, texts, clause))

    def distinct(self, table: str, numbers: str) -> set[tuple[Any, ...]]:
        groups = (pa.table(batch).group_by(numbers.split(), False) for batch in self.batches(table, numbers))
        return set(_tuples(each.aggregate([]) for each in groups))

    def count(self, table: str, clause: str = "") -> int:
        [(rows,)] = _tuples(self._batches(f"select count(*) from {_quoted(table)} {clause}"))
        return int(rows)

    def _batches(self, query: str) -> Iterator[pa.RecordBatch]:
        statement = self._cleanup.enter_context(adbc.AdbcStatement(self._connection))
        statement.set_options(**{adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value: str(BATCH_ROWS)})
        statement.set_sql_query(query)
        reader = self._cleanup.enter_context(pa.RecordBatchReader.from_stream(statement.execute_query()[0]))
        return (batch for batch in reader if batch.num_rows)


@contextlib.contextmanager
def opened(source: Input) -> Iterator[Database]:
    path = source.local_path().resolve()
    # SQLite notices pages that are missing, but fills the last one with zeros.
    page_bytes = int.from_bytes(source.head[16:18])
    if path.stat().st_size % (page_bytes if page_bytes > 1 else 1 << 16):
        raise source.error(f"{_DAMAGED} (its last page is not whole); copy it again")
    # A writer that was stopped leaves a log beside it. Applying it changes both, so copy them.
    logs = [log for end in ("-wal", "-journal") if os.path.isfile(log := f"{path}{end}")]  # noqa: PTH113
    address, source_id = f"{path.as_uri()}?mode=ro&immutable=1", source.source_id
    try:
        with contextlib.ExitStack() as cleanup:
            if any(map(os.path.getsize, logs)):
                address, source_id = _copied(path, logs, source_id, cleanup)
            database = cleanup.enter_context(adbc_driver_sqlite.connect(address))
            yield Database(cleanup.enter_context(adbc.AdbcConnection(database)), cleanup, source_id)
    except (adbc.Error, pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0].rpartition(": ")[2][:100].rstrip(".")
        raise source.error(f"{_DAMAGED} ({cause}); export it again") from None


def _copied(path: Path, logs: list[str], source_id: str, cleanup: contextlib.ExitStack) -> tuple[str, str]:
    """The address of a copy of the file and its logs, and an id for them all."""
    with writing(tempfile.gettempdir()):
        copy = cleanup.enter_context(temporary_path())
        for file in (str(path), *logs):
            shutil.copyfile(file, f"{copy}{file.removeprefix(str(path))}")
    for log in map(Path, logs):
        with log.open("rb") as content:
            source_id = content_id(source_id.encode() + hashlib.file_digest(content, "sha1").digest())
    return copy.as_uri(), source_id


def _quoted(table: str) -> str:
    return '"{}"'.format(table.replace('"', '""'))


def _schema(numbers: str, texts: str) -> pa.Schema:
    kinds = dict.fromkeys(numbers.split(), pa.int64()) | dict.fromkeys(texts.split(), pa.string())
    return pa.schema({names.partition("|")[0]: kind for names, kind in kinds.items()})


def _as(kind: pa.DataType, column: pa.Array) -> pa.Array:
    return decoded(column.cast(pa.binary())) if kind == pa.string() else column.cast(kind)


def _tuples(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
