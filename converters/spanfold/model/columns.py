"""The table's columns and the words that its text columns use."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
import orjson
import pyarrow as pa

from spanfold.model.arrays import integers, run_starts

# Inclusive bounds on integer columns.
Bounds = Mapping[str, tuple[int, int]]
Scanner = Callable[[Sequence[str], Bounds], Iterable[pa.RecordBatch]]

Kind = Literal["span", "instant", "counter", "flow", "total", "other"]
Relation = Literal["part", "parallel", "alternative", "overlap"]
Basis = Literal["wall", "cpu", "device", "predicted"]
Role = Literal[
    "operator",
    "kernel",
    "copy",
    "device",
    "runtime",
    "sync",
    "function",
    "module",
    "layer",
    "annotation",
    "step",
    "stage",
    "group",
    "memory",
    "overhead",
    "recording",
]

VOCABULARY: dict[str, tuple[str, ...]] = {
    "kind": get_args(Kind),
    "relation": get_args(Relation),
    "basis": get_args(Basis),
    "role": get_args(Role),
}
DEVICE_WORK: tuple[Role, ...] = ("kernel", "copy", "device")

BATCH_ROWS = 1 << 16

SCHEMA = pa.schema(
    [
        ("kind", pa.string()),
        ("source_id", pa.string()),
        ("id", pa.int64()),
        ("parent_id", pa.int64()),
        ("launch_id", pa.int64()),
        ("relation", pa.string()),
        ("name", pa.string()),
        ("category", pa.string()),
        ("role", pa.string()),
        ("process", pa.string()),
        ("thread", pa.string()),
        ("track_id", pa.int32()),
        ("rank", pa.int32()),
        ("step", pa.int64()),
        ("start_ns", pa.int64()),
        ("duration_ns", pa.int64()),
        ("self_ns", pa.int64()),
        ("basis", pa.string()),
        ("calls", pa.int64()),
        ("start_cycle", pa.int64()),
        ("cycles", pa.int64()),
        ("self_cycles", pa.int64()),
        ("bytes", pa.int64()),
        ("tokens", pa.int64()),
        ("layer", pa.int64()),
        ("op", pa.string()),
        ("shape", pa.string()),
        ("cost", pa.float64()),
        ("cost_unit", pa.string()),
        ("value", pa.float64()),
        ("correlation_id", pa.int64()),
        ("flow_id", pa.int64()),
        ("origin_id", pa.int64()),
        ("phase", pa.string()),
        ("args", pa.string()),
        ("extra", pa.string()),
        ("launch_op", pa.string()),
        ("launch_shape", pa.string()),
        ("counted_ns", pa.int64()),
        ("counted_cycles", pa.int64()),
        ("lane", pa.string()),
        ("labels", pa.string()),
    ]
)
# The columns that name another record of the same source, and what each calls it.
LINKS = {"parent_id": "parent", "launch_id": "launch", "origin_id": "origin"}
# A record's start, length and self time, on each clock.
MEASURES = (("start_ns", "duration_ns", "self_ns"), ("start_cycle", "cycles", "self_cycles"))
COUNTED = ("counted_ns", "counted_cycles", "lane")
# A profile works these out from its other columns and its header, so readers leave them alone.
COMPUTED = (*COUNTED, "labels")

LABEL = pa.dictionary(pa.int32(), pa.string())

# Inside the package every text column but `args` is dictionary-encoded, each batch with its own dictionary.
COMPACT = pa.schema(
    field.with_type(LABEL) if field.type == pa.string() and field.name != "args" else field
    for field in SCHEMA
)


def compact_batch(columns: Mapping[str, Any], rows: int, schema: pa.Schema = COMPACT) -> pa.RecordBatch:
    """A batch with every column of `schema`, from lists or Arrow arrays. A missing column is null."""
    arrays = [_compact(columns.get(field.name), field.type, rows) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _compact(values: Any, wanted: pa.DataType, rows: int) -> pa.Array:
    if values is None:
        return pa.nulls(rows, wanted)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if not isinstance(values, pa.Array):
        values = pa.array(values, pa.string() if wanted == LABEL else wanted)
    if values.type == wanted:
        return values
    return values.cast(pa.string()).dictionary_encode() if wanted == LABEL else values.cast(wanted)


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """`schema` with its dictionary columns as plain text, which is how users and files see them."""
    return pa.schema(field.with_type(pa.string()) if field.type == LABEL else field for field in schema)


def table_schema(schema: pa.Schema) -> pa.Schema:
    """The plain schema, telling pandas that integers are nullable: it would make them floats and round."""
    integers = [
        {
            "name": field.name,
            "field_name": field.name,
            "pandas_type": str(field.type),
            "numpy_type": str(field.type).capitalize(),
            "metadata": None,
        }
        for field in schema
        if pa.types.is_signed_integer(field.type)
    ]
    pandas = {"index_columns": [], "column_indexes": [], "columns": integers, "pandas_version": "2.0.0"}
    return plain_schema(schema).with_metadata({b"pandas": orjson.dumps(pandas)})


def plain(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.cast(plain_schema(batch.schema))


def constant(text: str | None, rows: int) -> pa.Array:
    """A compact text column that holds one value."""
    if text is None:
        return pa.nulls(rows, LABEL)
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), pa.array([text]), safe=False)


def source_runs(batch: pa.RecordBatch) -> Iterator[tuple[str, slice]]:
    """Each run of rows that have one source."""
    edges = np.flatnonzero(run_starts(integers(batch["source_id"].indices))).tolist()
    for first, stop in itertools.pairwise([*edges, batch.num_rows]):
        yield batch["source_id"][first].as_py(), slice(first, stop)


def by_source(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    """The same rows, in batches of one source each."""
    return ((source, batch[run]) for batch in batches for source, run in source_runs(batch))
