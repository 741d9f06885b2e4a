"""Parquet and Arrow IPC files."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.errors import SpanfoldError
from spanfold.model.checksums import footer_size
from spanfold.model.columns import BATCH_ROWS, COMPACT, COMPUTED, LABEL, SCHEMA, compact_batch
from spanfold.model.header import METADATA_KEY, RECORDS_KEY, Header, header_from_json, says_counted
from spanfold.model.profile import Bounds, Profile
from spanfold.readers import NotAProfileError
from spanfold.readers.input import Input
from spanfold.readers.stored import ARROW_FILE, PARQUET, types
from spanfold.readers.stored.access import Stored, StoredFile
from spanfold.readers.stored.footer import Footer
from spanfold.support.files import open_input
from spanfold.support.text import listed
from spanfold.support.workers import jobs

REQUIRED = ("kind", "name")
_HIVE_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
# A parsed footer takes 100 kB or more, which a dataset of many small files cannot keep for each.
_SMALL_BYTES = 1 << 18

Batches = Callable[[list[str], Bounds], Iterable[pa.RecordBatch]]


def read_parquet(source: Input) -> Stored:
    file = StoredFile(source, "Parquet", partial(footer_size, magic=PARQUET))
    is_small = file.size < _SMALL_BYTES
    described = partial(Footer, file) if is_small else cache(partial(Footer, file))
    with file.refusing_damage():
        footer = described()
        schema, rows = footer.parsed.schema_arrow, footer.metadata.num_rows
        texts = {field.name for field in schema if field.type == pa.string()}
    labels = [field.name for field in COMPACT if field.type == LABEL and field.name in texts]

    def batches(columns: list[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        footer, use_threads = described(), jobs() > 1 and not is_small
        parquet = pq.ParquetFile(
            file.open(), metadata=footer.metadata, read_dictionary=labels, page_checksum_verification=True
        )
        for group in footer.groups_within(within):
            left = footer.sizes[group]
            for batch in parquet.iter_batches(BATCH_ROWS, [group], columns, use_threads=use_threads):
                if lost := set(columns) - set(batch.schema.names):
                    raise pa.ArrowInvalid(f"column {min(lost)!r} has no data")
                left -= batch.num_rows
                yield batch
            if left:  # pyarrow passes over a page whose header is damaged, and its rows with it
                raise pa.ArrowInvalid(f"rows are missing from row group {group}")

    return _stored(file, schema, batches, rows)


def header_in_footer(location: str) -> Header | None:
    """A Parquet file's header, if that says all about its sources. No other part is read or checked."""
    with contextlib.suppress(SpanfoldError, pa.ArrowException, OSError), open_input(location) as stream:
        footer = pq.read_metadata(stream)
        text = (footer.metadata or {}).get(METADATA_KEY, b"")
        if says_counted(text) or "labels" not in footer.schema.names:
            return header_from_json(text, location)
    return None


def read_arrow(source: Input) -> Stored:
    file = StoredFile(source, "Arrow", partial(footer_size, magic=ARROW_FILE))
    is_stream = not source.head.startswith(ARROW_FILE)

    def batches(columns: list[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        fields = sorted(map(schema.get_field_index, columns))
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=jobs() > 1)
        if is_stream:
            stored = pa.ipc.open_stream(file.open(), options=options)
        else:
            reader = pa.ipc.open_file(file.open(), options=options)
            stored = map(reader.get_batch, range(reader.num_record_batches))
        for batch in stored:
            yield from (batch.slice(first, BATCH_ROWS) for first in range(0, batch.num_rows, BATCH_ROWS))

    with file.refusing_damage():
        schema = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file.open()).schema
    rows = _rows_written(schema) if file.has_checksums else None
    return _stored(file, schema, batches, rows)


def _rows_written(schema: pa.Schema) -> int | None:
    written = (schema.metadata or {}).get(RECORDS_KEY, b"")[:20]
    return int(written) if written.isdigit() else None


def _in_path(path: str, stored: list[str]) -> dict[str, pa.Scalar]:
    """The columns that a partitioning tool has moved out of the file, into directories such as `rank=3`."""
    found = {}
    for directory in PurePath(path).parts[:-1]:
        name, equals, text = directory.partition("=")
        if equals and name in SCHEMA.names and name not in stored and text not in _HIVE_NULLS:
            with contextlib.suppress(pa.ArrowInvalid):  # a directory such as `step=final` is only a name
                found[name] = pa.scalar(unquote(text)).cast(SCHEMA.field(name).type)
    return found


def _stored(file: StoredFile, stored: pa.Schema, batches: Batches, rows: int | None) -> Stored:
    metadata = stored.metadata or {}
    header = header_from_json(metadata[METADATA_KEY], file.name) if METADATA_KEY in metadata else Header()
    with file.refusing_damage():  # such as a name that is not UTF-8
        constants = _in_path(file.name, stored.names)
    if absent := [name for name in REQUIRED if name not in (*stored.names, *constants)]:
        refusal = SpanfoldError if METADATA_KEY in metadata else NotAProfileError
        raise refusal(
            f"{file.name}: the table has no column {' or '.join(map(repr, absent))} (it has "
            f"{listed(stored.names) or 'none'}); add it, as schema/README.md describes"
        )
    if twice := [name for name, count in Counter(stored.names).items() if count > 1]:
        raise SpanfoldError(f"{file.name}: two columns are called {twice[0]!r}; rename one")

    is_usual = stored.equals(SCHEMA)
    renamed = types.own_names(stored, header)
    in_file = {renamed.get(name, name): name for name in stored.names}
    if renamed:
        stored = pa.schema(map(pa.Field.with_name, stored, in_file), metadata)

    def is_null(name: str) -> bool:
        with file.refusing_damage():
            return all(batch[name].null_count == batch.num_rows for batch in batches([name], {}))

    misfits = [] if is_usual else [f for f in stored if f.name in COMPACT.names and not types.fits(f)]
    wrong = tuple(
        types.wrong_type(field) for field in misfits if field.name not in COMPUTED and not is_null(field.name)
    )
    schema = COMPACT if is_usual else pa.schema([*COMPACT, *types.added_fields(stored)])
    readable = {*stored.names} - {field.name for field in misfits}

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema(map(schema.field, columns))
        present = [name for name in columns if name in readable]
        with file.refusing_damage():
            asked = [in_file[name] for name in present or stored.names[:1]]
            for batch in batches(asked, {name: within[name] for name in within if name in readable}):
                batch.validate(full=True)
                cast = {
                    name: types.cast(column, schema.field(name), file.name)
                    for name in present
                    if (column := batch[in_file[name]]).null_count < batch.num_rows
                }
                cast |= {name: pa.repeat(value, batch.num_rows) for name, value in constants.items()}
                yield compact_batch(cast, batch.num_rows, wanted)

    profile = Profile(header, scanner, schema=schema, rows=rows, stored=True, counted=True)
    counted = says_counted(metadata.get(METADATA_KEY, b""))
    columns = frozenset({*readable, *constants})
    return Stored(profile, scanner, file, columns, counted, wrong, _rows_written(stored))
