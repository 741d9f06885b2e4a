"""Parquet.

Arrow encodes a file on one core. So each row group is encoded as a file of its own, on any core, and those
files are joined: their pages end to end, and their row groups in one footer.
"""

import contextlib
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.model.checksums import ChecksumWriter, footer_size
from spanfold.model.columns import BATCH_ROWS, COMPACT, LABEL
from spanfold.model.profile import Profile, coalesced, scan, schema_of
from spanfold.support import limits
from spanfold.support.workers import in_threads, jobs
from spanfold.writers import thrift
from spanfold.writers.schema import parquet_metadata, stored_header

_ASCENDING = ("id", "launch_id", "start_ns", "start_cycle", "correlation_id", "flow_id", "origin_id")
_SCATTERED = ("parent_id", "duration_ns", "self_ns", "counted_ns")
_REPEATING = ("track_id", "rank", "step", "calls", "layer", "tokens")
_FILTERED_ON = ("kind", "source_id", "id", "track_id", "rank", "step", "start_ns", "duration_ns", "origin_id")
# More would only wait for the batches to be built, each with one in memory.
_MOST_THREADS = 4

_MAGIC = b"PAR1"
# Field numbers in parquet.thrift: of FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_ROWS, _GROUP_OFFSET, _GROUP_ORDINAL = 1, 3, 5, 7
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
_PAGE_OFFSETS = (9, 10, 11)


def write(profile: Profile, sink: BinaryIO, footer: dict[bytes, bytes] | None = None) -> None:
    schema = schema_of(profile)
    header = stored_header(profile.header, "a Parquet file", limits.PARQUET_HEADER_BYTES)
    file, groups, rows = ChecksumWriter(sink), [], 0
    file.write(_MAGIC)
    # Even a row group of one row costs milliseconds, and kilobytes of footer.
    parts = in_threads(
        partial(_encode, schema), coalesced(scan(profile), BATCH_ROWS), min(jobs(), _MOST_THREADS)
    )
    with contextlib.closing(parts):
        for pages, described in parts:
            for group in described[_FILE_GROUPS].value.items:
                _move(group, file.size - len(_MAGIC))
                groups.append(thrift.encode(group))
                rows += group[_GROUP_ROWS].value
            file.write(pages)
    _, described = _encode(schema, None, parquet_metadata(schema, header, rows) | (footer or {}))
    described[_FILE_ROWS].value = rows
    described[_FILE_GROUPS].value = thrift.List(thrift.STRUCT, groups)
    text = thrift.encode(described)
    file.finish(text + len(text).to_bytes(4, "little") + _MAGIC)


def own_entries(footer: pq.FileMetaData) -> dict[bytes, bytes]:
    """A footer's key-value metadata, less what pyarrow copied from another file into the table's schema."""
    entries = dict(footer.metadata or {})
    copied = footer.schema.to_arrow_schema().metadata or {} if b"ARROW:schema" in entries else {}
    return {key: value for key, value in entries.items() if key not in copied}


def _encode(
    schema: pa.Schema, batch: pa.RecordBatch | None, metadata: dict[bytes, bytes] | None = None
) -> tuple[memoryview, thrift.Struct]:
    """The pages and the footer of a file that holds `batch`."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        use_dictionary=[*_REPEATING, *(field.name for field in COMPACT if field.type == LABEL)],
        column_encoding=dict.fromkeys(_ASCENDING, "DELTA_BINARY_PACKED")
        | dict.fromkeys(_SCATTERED, "BYTE_STREAM_SPLIT"),
        # On `args`, level 1 is both quicker and smaller, and on scattered numbers nearly as small.
        compression_level={name: 1 if name in ("args", *_SCATTERED) else 3 for name in schema.names},
        data_page_version="1.0",
        data_page_size=1 << 24,
        max_rows_per_page=BATCH_ROWS,
        write_statistics=list(_FILTERED_ON),
        write_page_checksum=True,
        write_batch_size=1 << 14,
        dictionary_pagesize_limit=1 << 26,
        # Dictionaries are written as they are, but readers are told of plain text.
        store_schema=False,
    ) as writer:
        if batch is not None:
            writer.write_batch(batch)
        if metadata:
            writer.add_key_value_metadata(metadata)
    whole = memoryview(sink.getvalue()).cast("B")
    footer = footer_size(bytes(whole[-8:]), _MAGIC)
    return whole[len(_MAGIC) : -footer], thrift.decode(bytes(whole[-footer:]))


def _move(group: thrift.Struct, distance: int) -> None:
    """Make a row group's description hold for pages that lie `distance` bytes later."""
    group.pop(_GROUP_ORDINAL, None)  # only encryption needs it
    offsets = [group.get(_GROUP_OFFSET)]
    for chunk in group[_GROUP_COLUMNS].value.items:
        offsets += [chunk.get(_CHUNK_OFFSET), *map(chunk[_CHUNK_METADATA].value.get, _PAGE_OFFSETS)]
    for offset in offsets:
        if offset and offset.value:  # 0 stands for none
            offset.value += distance
