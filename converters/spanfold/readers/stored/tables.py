"""Parquet and Arrow IPC files."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.model.columns import BATCH_ROWS, COMPACT, LABEL, compact_batch
from spanfold.model.header import METADATA_KEY, header_from_json
from spanfold.model.profile import Bounds, Profile
from spanfold.readers.input import Input
from spanfold.readers.stored import ARROW_FILE
from spanfold.readers.stored.access import random_access, refusing_damage

Batches = Callable[[list[str], Bounds], Iterable[pa.RecordBatch]]


def read_parquet(source: Input) -> Profile:
    file = random_access(source)
    with refusing_damage(source, "Parquet"):
        plain = pq.ParquetFile(file)
        metadata, schema = plain.metadata, plain.schema_arrow
    labels = [field.name for field in COMPACT if field.type == LABEL and field.name in schema.names]

    def batches(columns: list[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        parquet = pq.ParquetFile(
            file, metadata=metadata, read_dictionary=labels, page_checksum_verification=True
        )
        for group in range(metadata.num_row_groups):
            if _may_hold(metadata.row_group(group), within):
                yield from parquet.iter_batches(BATCH_ROWS, [group], columns)

    return _profile(source, "Parquet", schema, batches, metadata.num_rows)


def _may_hold(group: pq.RowGroupMetaData, within: Bounds) -> bool:
    for chunk in map(group.column, range(group.num_columns if within else 0)):
        if chunk.path_in_schema in within and (known := chunk.statistics) is not None:
            low, high = within[chunk.path_in_schema]
            if known.null_count == group.num_rows or (
                known.has_min_max and (known.max < low or known.min > high)
            ):
                return False
    return True


def read_arrow(source: Input) -> Profile:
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
    return _profile(source, "Arrow", schema, batches, None)


def _profile(source: Input, format: str, stored: pa.Schema, batches: Batches, rows: int | None) -> Profile:
    if METADATA_KEY not in (stored.metadata or {}):
        raise source.error("the table has no spanfold header")
    header = header_from_json(stored.metadata[METADATA_KEY], source.name)
    schema = pa.schema([*COMPACT, *(field for field in stored if field.name not in COMPACT.names)])

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema(map(schema.field, columns))
        present = [name for name in columns if name in stored.names] or stored.names[:1]
        with refusing_damage(source, format):
            for batch in batches(present, within):
                batch.validate(full=True)
                yield compact_batch(
                    dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows, wanted
                )

    return Profile(header, scanner, schema=schema, rows=rows, stored=True)
