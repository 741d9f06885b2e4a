"""`spanfold.sql`: a user's query over the public views. docs/sql.md describes them."""

import contextlib
import re

import duckdb
import pyarrow as pa

from spanfold.analysis import streams
from spanfold.analysis.connection import first_line
from spanfold.analysis.database import Database
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile, schema_of

VIEWS = ("records", "sources", "work", "gaps", "steps")
_ONLY_READS = f"a query can only read; select from {', '.join(VIEWS)}"
# A PIVOT is of the kind MULTI. So is a CREATE TABLE around one, which only its result tells apart.
_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)


def sql(profile: Profile, query: str) -> pa.Table:
    """The result of a DuckDB query over the views `records`, `sources`, `work`, `gaps` and `steps`.

    The query sees the profile and nothing else: no file, no network, and no extension that is not built in.
    """
    if not isinstance(profile, Profile) or not isinstance(query, str):
        raise SpanfoldError("sql takes a profile, from spanfold.read, and the text of a query")
    database = Database(profile)
    try:
        return _whole_numbers(_answer(database, query))
    except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
        advice = (
            "it can read only the views" if isinstance(error, duckdb.PermissionException) else "the views are"
        )
        raise SpanfoldError(
            f"the query failed: {first_line(error).rstrip('.')}; {advice} {', '.join(VIEWS)}"
        ) from error


def _answer(database: Database, query: str) -> pa.Table:
    connection, schema = database.connection.duckdb, schema_of(database.profile)
    statements = connection.extract_statements(query)
    if len(statements) != 1:
        raise SpanfoldError(
            f"give one query, and not {len(statements)}, as in 'select count(*) from records'"
        )
    if statements[0].type not in _READING:
        raise SpanfoldError(_ONLY_READS)
    named = [view for view in VIEWS if view in _words(query)] or VIEWS
    database.prepare(named)
    for kind, name in connection.execute(
        "select table_type, table_name from information_schema.tables"
    ).fetchall():
        if name not in VIEWS:
            connection.execute(f"drop {'view' if kind == 'VIEW' else 'table'} {name}")
    connection.execute("reset disabled_optimizers; reset memory_limit; set lock_configuration = true")

    # The plan tells which columns the query reads.
    database.connection.register("records", *streams.records(database.profile, schema.names))
    with contextlib.suppress(duckdb.Error):
        if statements[0].type == duckdb.StatementType.SELECT:
            read = _words(
                str(connection.execute(f"explain (format json) {query}").fetchall()).replace("\\n", " ")
            )
            unread = {name for name in schema.names if not _words(name) <= read}
            database.connection.register(
                "records", *streams.records(database.profile, schema.names, unread=unread)
            )
    result = database.connection.run(query)
    if statements[0].type == duckdb.StatementType.MULTI and result.column_names == ["Success"]:
        raise SpanfoldError(_ONLY_READS)
    return result


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _whole_numbers(table: pa.Table) -> pa.Table:
    """DuckDB sums integers in 128 bits, which Arrow has only as decimals."""
    for place, field in enumerate(table.schema):
        if field.type == pa.decimal128(38, 0):
            with contextlib.suppress(pa.ArrowInvalid):
                table = table.set_column(place, field.name, table.column(place).cast(pa.int64()))
    return table
