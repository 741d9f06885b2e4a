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
import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints, decoded, find, integers, labels
from spanfold.model.columns import BATCH_ROWS
from spanfold.readers.input import Input, content_id
from spanfold.support.files import temporary_path, writing


class Strings:
    """Texts that other tables refer to by `id`."""

    def __init__(self, database: "Database", table: str, column: str, clause: str = "") -> None:
        schema = pa.schema({"id": pa.int64(), column.partition("|")[0]: pa.string()})
        ids, texts = (
            pa.Table.from_batches(database.batches(table, "id", column, clause), schema).sort_by("id").columns
        )
        self._ids, self._texts = integers(ids.combine_chunks()), texts.combine_chunks()

    def __call__(self, ids: pa.Array | Ints) -> pa.DictionaryArray:
        return labels(find(self._ids, ids if isinstance(ids, np.ndarray) else integers(ids)), self._texts)


class Database:
    def __init__(
        self, connection: adbc.AdbcConnection, cleanup: contextlib.ExitStack, source_id: str
    ) -> None:
        self._connection, self._cleanup, self.source_id = connection, cleanup, source_id
        # Views and virtual tables are left out: they could run for ever.
        self.tables: dict[str, set[str]] = {}
        for table, column in self._rows(
            "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c"
            " where t.type = 'table' and t.rootpage > 0"
        ):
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

        # The driver takes a column's type from its first rows, so text is never null.
        wanted = {name: (column(name), pa.int64()) for name in numbers.split()}
        wanted |= {name: (f"ifnull(cast({column(name)} as text), '')", pa.string()) for name in texts.split()}
        values = ", ".join(value for value, _ in wanted.values())
        for batch in self._batches(f"select {values} from {_quoted(table)} {clause}"):
            columns = zip(wanted.items(), batch.columns, strict=True)
            yield pa.record_batch(
                {name.partition("|")[0]: _as(kind, each) for (name, (_, kind)), each in columns}
            )

    def rows(self, table: str, numbers: str, texts: str = "", clause: str = "") -> Iterator[tuple[Any, ...]]:
        """`batches`, for small tables."""
        return _tuples(self.batches(table, numbers, texts, clause))

    def distinct(self, table: str, numbers: str) -> set[tuple[Any, ...]]:
        groups = (pa.table(batch).group_by(numbers.split(), False) for batch in self.batches(table, numbers))
        return set(_tuples(each.aggregate([]) for each in groups))

    def count(self, table: str, clause: str = "") -> int:
        [(rows,)] = self._rows(f"select count(*) from {_quoted(table)} {clause}")
        return int(rows)

    def _rows(self, query: str) -> Iterator[tuple[Any, ...]]:
        return _tuples(self._batches(query))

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
        raise source.error(
            "the SQLite file is cut short or damaged (its last page is not whole); copy it again"
        )
    # A writer that was stopped leaves a log beside it. Applying it changes both, so copy them.
    logs = [log for end in ("-wal", "-journal") if os.path.isfile(log := f"{path}{end}")]  # noqa: PTH113
    address, source_id = f"{path.as_uri()}?mode=ro&immutable=1", source.source_id
    try:
        with contextlib.ExitStack() as cleanup:
            if any(map(os.path.getsize, logs)):
                address, source_id = _copied(path, logs, cleanup).as_uri(), _with_logs(source_id, logs)
            database = cleanup.enter_context(adbc_driver_sqlite.connect(address))
            yield Database(cleanup.enter_context(adbc.AdbcConnection(database)), cleanup, source_id)
    except (adbc.Error, pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0].rpartition(": ")[2][:100].rstrip(".")
        raise source.error(f"the SQLite file is cut short or damaged ({cause}); export it again") from None


def _copied(path: Path, logs: list[str], cleanup: contextlib.ExitStack) -> Path:
    with writing(tempfile.gettempdir()):
        copy = cleanup.enter_context(temporary_path())
        for file in (str(path), *logs):
            shutil.copyfile(file, f"{copy}{file.removeprefix(str(path))}")
    return copy


def _with_logs(source_id: str, logs: list[str]) -> str:
    for log in map(Path, logs):
        with log.open("rb") as file:
            source_id = content_id(source_id.encode() + hashlib.file_digest(file, "sha1").digest())
    return source_id


def _quoted(table: str) -> str:
    return '"{}"'.format(table.replace('"', '""'))


def _as(kind: pa.DataType, column: pa.Array) -> pa.Array:
    return decoded(column.cast(pa.binary())) if kind == pa.string() else column.cast(kind)


def _tuples(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
