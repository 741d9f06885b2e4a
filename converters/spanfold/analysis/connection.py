"""DuckDB, with no access to files or the network, and with its failures in our words."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from spanfold.analysis.streams import Batches
from spanfold.errors import SpanfoldError
from spanfold.support.workers import jobs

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
# For a profile of no more rows, handing work to other threads costs more than it saves.
_FEW_ROWS = 100_000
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


class Connection:
    def __init__(self, rows: int) -> None:
        threads = jobs() if rows > _FEW_ROWS else 1
        self._scratch = tempfile.TemporaryDirectory(prefix="spanfold-")
        self.duckdb = duckdb.connect(
            config=_SETTINGS | {"threads": threads, "temp_directory": self._scratch.name}
        )
        self.duckdb.execute(_SETUP)
        # In a notebook without ipywidgets, DuckDB has no progress bar, and refuses to turn it off.
        with contextlib.suppress(duckdb.InvalidInputException):
            self.duckdb.execute("set enable_progress_bar = false")
        # Why the scan of a stream stopped. DuckDB would report that in words of its own.
        self._refusals: list[SpanfoldError] = []

    def __del__(self) -> None:
        self.duckdb.close()
        self._scratch.cleanup()

    def register(self, name: str, schema: pa.Schema, batches: Batches) -> None:
        self.duckdb.register(name, _Stream(schema, batches, self._refusals))

    def run(self, sql: str, parameters: dict[str, Any] | None = None) -> pa.Table:
        try:
            with contextlib.suppress(duckdb.OutOfMemoryException):
                return self._result(sql, parameters)
            self.duckdb.execute("reset memory_limit")  # not every operator can work on disk
            return self._result(sql, parameters)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if self._refusals:
                raise self._refusals.pop() from error
            if isinstance(error, _LIMITS):
                raise SpanfoldError(f"cannot answer: {first_line(error)}") from error
            raise

    def _result(self, sql: str, parameters: dict[str, Any] | None) -> pa.Table:
        result = self.duckdb.sql(sql, params=parameters or None)
        return pa.table({}) if result is None else result.to_arrow_table()


def first_line(error: Exception) -> str:
    """DuckDB's message, without the copy of the query below it."""
    return " ".join(str(error).partition("\n\n")[0].partition("\nLINE ")[0].split())


class _Stream:
    """Batches that can be scanned any number of times. Why a scan was refused is added to `refusals`."""

    def __init__(self, schema: pa.Schema, batches: Batches, refusals: list[SpanfoldError]) -> None:
        self._schema, self._batches, self._refusals = schema, batches, refusals

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._checked()).__arrow_c_stream__()

    def _checked(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._batches()
        except SpanfoldError as error:
            self._refusals.append(error)
            raise
