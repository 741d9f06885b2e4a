"""Parquet and Arrow IPC files."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.errors import SpanfoldError
from spanfold.model.columns import BATCH_ROWS, COMPACT, LABEL, SCHEMA, compact_batch
from spanfold.model.header import METADATA_KEY, RECORDS_KEY, Header, header_from_json
from spanfold.model.profile import Bounds, Profile
from spanfold.readers import NotAProfileError
from spanfold.readers.input import Input
from spanfold.readers.stored import ARROW_FILE, types
from spanfold.readers.stored.access import Stored, random_access, refusing_damage
from spanfold.readers.stored.footer import Footer
from spanfold.support.text import listed

REQUIRED = ("kind", "name")
_HIVE_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")

Batches = Callable[[list[str], Bounds], Iterable[pa.RecordBatch]]


def read_parquet(source: Input) -> Stored:
    file = random_access(source)
    with refusing_damage(source, "Parquet"):
        plain = pq.ParquetFile(file)
        metadata, schema = plain.metadata, plain.schema_arrow
        footer = Footer(file, metadata)
        as_written = footer.is_as_written(schema)
        texts = {field.name for field in schema if field.type == pa.string()}
    labels = [field.name for field in COMPACT if field.type == LABEL and field.name in texts]

    def batches(columns: list[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        parquet = pq.ParquetFile(
            file, metadata=metadata, read_dictionary=labels, page_checksum_verification=True
        )
        for group in footer.groups_within(within):
            left = metadata.row_group(group).num_rows
            for batch in parquet.iter_batches(BATCH_ROWS, [group], columns):
                if lost := set(columns) - set(batch.schema.names):
                    raise pa.ArrowInvalid(f"column {min(lost)!r} has no data")
                left -= batch.num_rows
                yield batch
            if left:  # pyarrow passes over a page whose header is damaged, and its rows with it
                raise pa.ArrowInvalid(f"rows are missing from row group {group}")

    stored = _stored(source, "Parquet", file, schema, batches, metadata.num_rows)
    return stored._replace(as_written=as_written)


def read_arrow(source: Input) -> Stored:
    file = random_access(source)

    def batches(columns: list[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        options = pa.ipc.IpcReadOptions(included_fields=sorted(map(schema.get_field_index, columns)))
        if source.head.startswith(ARROW_FILE):
            reader = pa.ipc.open_file(file, options=options)
            stored = map(reader.get_batch, range(reader.num_record_batches))
        else:
            stored = pa.ipc.open_stream(file.get_stream(0, file.size()), options=options)
        for batch in stored:
            yield from (batch.slice(first, BATCH_ROWS) for first in range(0, batch.num_rows, BATCH_ROWS))

    with refusing_damage(source, "Arrow"):
        whole = source.head.startswith(ARROW_FILE)
        schema = (
            pa.ipc.open_file(file) if whole else pa.ipc.open_stream(file.get_stream(0, file.size()))
        ).schema
    return _stored(source, "Arrow", file, schema, batches, None)


def _in_path(path: str, stored: list[str]) -> dict[str, pa.Scalar]:
    """The columns that a partitioning tool has moved out of the file, into directories such as `rank=3`."""
    found = {}
    for directory in PurePath(path).parts[:-1]:
        name, equals, text = directory.partition("=")
        if equals and name in SCHEMA.names and name not in stored and text not in _HIVE_NULLS:
            with contextlib.suppress(pa.ArrowInvalid):  # a directory such as `step=final` is only a name
                found[name] = pa.scalar(unquote(text)).cast(SCHEMA.field(name).type)
    return found


def _stored(
    source: Input, format: str, file: pa.NativeFile, stored: pa.Schema, batches: Batches, rows: int | None
) -> Stored:
    metadata = stored.metadata or {}
    header = header_from_json(metadata[METADATA_KEY], source.name) if METADATA_KEY in metadata else Header()
    with refusing_damage(source, format):  # such as a name that is not UTF-8
        constants = _in_path(source.name, stored.names)
    if absent := [name for name in REQUIRED if name not in (*stored.names, *constants)]:
        refusal = SpanfoldError if METADATA_KEY in metadata else NotAProfileError
        raise refusal(
            f"{source.name}: the table has no column {' or '.join(map(repr, absent))} (it has "
            f"{listed(stored.names) or 'none'}); add it, as schema/README.md describes"
        )
    if twice := [name for name, count in Counter(stored.names).items() if count > 1]:
        raise source.error(f"two columns are called {twice[0]!r}; rename one")

    def is_null(name: str) -> bool:
        with refusing_damage(source, format):
            return all(batch[name].null_count == batch.num_rows for batch in batches([name], {}))

    misfits = [field for field in stored if field.name in COMPACT.names and not types.fits(field)]
    wrong = tuple(types.wrong_type(field) for field in misfits if not is_null(field.name))
    schema = pa.schema([*COMPACT, *types.added_fields(stored)])
    readable = {*stored.names} - {field.name for field in misfits}

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema(map(schema.field, columns))
        present = [name for name in columns if name in readable]
        with refusing_damage(source, format):
            for batch in batches(
                present or stored.names[:1], {n: within[n] for n in within if n in readable}
            ):
                batch.validate(full=True)
                cast = {name: types.cast(batch[name], schema.field(name), source.name) for name in present}
                cast |= {name: pa.repeat(value, batch.num_rows) for name, value in constants.items()}
                yield compact_batch(cast, batch.num_rows, wanted)

    profile = Profile(header, scanner, schema=schema, rows=rows, stored=True)
    written = metadata.get(RECORDS_KEY, b"")[:20]
    return Stored(
        profile, file, frozenset({*readable, *constants}), wrong, int(written) if written.isdigit() else None
    )
