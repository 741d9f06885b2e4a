"""Parquet, with one row group for each batch."""

import contextlib
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.model.columns import BATCH_ROWS, COMPACT, LABEL
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.support.workers import in_threads
from spanfold.writers.schema import parquet_footer

_ASCENDING = ("id", "launch_id", "start_ns", "start_cycle", "correlation_id", "flow_id", "origin_id")
_SCATTERED = ("parent_id", "duration_ns", "self_ns")
_REPEATING = ("track_id", "rank", "step", "calls", "layer", "tokens")
_FILTERED_ON = ("kind", "source_id", "id", "track_id", "rank", "step", "start_ns", "duration_ns")


def write(profile: Profile, sink: BinaryIO, footer: dict[bytes, bytes] | None = None) -> None:
    writer = pq.ParquetWriter(
        pa.PythonFile(sink, "w"),
        schema_of(profile),
        compression="zstd",
        use_dictionary=[*_REPEATING, *(field.name for field in COMPACT if field.type == LABEL)],
        column_encoding=dict.fromkeys(_ASCENDING, "DELTA_BINARY_PACKED")
        | dict.fromkeys(_SCATTERED, "BYTE_STREAM_SPLIT"),
        # On `args`, level 1 is both quicker and smaller.
        compression_level={name: 1 if name == "args" else 3 for name in schema_of(profile).names},
        data_page_version="1.0",
        data_page_size=1 << 24,
        max_rows_per_page=BATCH_ROWS,
        write_statistics=list(_FILTERED_ON),
        write_page_checksum=True,
        write_batch_size=1 << 14,
        dictionary_pagesize_limit=1 << 26,
        # Dictionaries are written as they are, but readers are told of plain text.
        store_schema=False,
    )

    def write_batch(batch: pa.RecordBatch) -> int:
        writer.write_batch(batch)
        return int(batch.num_rows)

    with writer, contextlib.closing(in_threads(write_batch, scan(profile), 1)) as written:
        writer.add_key_value_metadata(parquet_footer(profile, sum(written)) | (footer or {}))
