"""An export's tables as Arrow batches. Nearly every table and column is optional."""

import contextlib
from collections.abc import Iterator
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints, decoded, find, integers, labels
from spanfold.model.columns import BATCH_ROWS
from spanfold.readers.input import Input


class Export:
    def __init__(self, connection: adbc.AdbcConnection, cleanup: contextlib.ExitStack) -> None:
        self._connection, self._cleanup = connection, cleanup
        # Views and virtual tables are left out: they could run for ever.
        self.tables: dict[str, set[str]] = {}
        for table, column in self._rows(
            "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c"
            " where t.type = 'table' and t.rootpage > 0"
        ):
            self.tables.setdefault(table, set()).add(column)
        schema = pa.schema({"id": pa.int64(), "value": pa.string()})
        strings = pa.Table.from_batches(self.batches("StringIds", "id", "value"), schema).sort_by("id")
        self._ids = integers(strings["id"].combine_chunks())
        self._strings = strings["value"].combine_chunks()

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
        for batch in self._batches(f'select {values} from "{table}" {clause}'):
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
        [(rows,)] = self._rows('select count(*) from "{}" {}'.format(table.replace('"', '""'), clause))
        return int(rows)

    def strings(self, ids: pa.Array | Ints) -> pa.DictionaryArray:
        return labels(find(self._ids, ids if isinstance(ids, np.ndarray) else integers(ids)), self._strings)

    def _rows(self, query: str) -> Iterator[tuple[Any, ...]]:
        return _tuples(self._batches(query))

    def _batches(self, query: str) -> Iterator[pa.RecordBatch]:
        statement = self._cleanup.enter_context(adbc.AdbcStatement(self._connection))
        statement.set_options(**{adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value: str(BATCH_ROWS)})
        statement.set_sql_query(query)
        reader = self._cleanup.enter_context(pa.RecordBatchReader.from_stream(statement.execute_query()[0]))
        return (batch for batch in reader if batch.num_rows)


@contextlib.contextmanager
def opened(source: Input) -> Iterator[Export]:
    address = f"{source.local_path().absolute().as_uri()}?mode=ro&immutable=1"
    try:
        with contextlib.ExitStack() as cleanup:
            database = cleanup.enter_context(adbc_driver_sqlite.connect(address))
            yield Export(cleanup.enter_context(adbc.AdbcConnection(database)), cleanup)
    except (adbc.Error, pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0].rpartition(": ")[2][:100].rstrip(".")
        raise source.error(f"the SQLite file is cut short or damaged ({cause}); export it again") from None


def _as(kind: pa.DataType, column: pa.Array) -> pa.Array:
    return decoded(column.cast(pa.binary())) if kind == pa.string() else column.cast(kind)


def _tuples(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
