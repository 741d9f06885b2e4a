"""The Arrow types that other tools may give a column, and how they become spanfold's own."""

import contextlib
from collections.abc import Iterator

import msgspec
import pyarrow as pa

from spanfold.model.columns import LABEL, SCHEMA
from spanfold.model.header import BEFORE_1_2, Header, Notice
from spanfold.model.validation import InvalidProfileError

_TEXT = (pa.string(), pa.large_string(), pa.string_view())


class _Pandas(msgspec.Struct):
    index_columns: list[object] = []


def _values(kind: pa.DataType) -> pa.DataType:
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def fits(field: pa.Field) -> bool:
    """Whether a known column's type holds what the specification asks. No float stands for an integer."""
    kind, wanted = _values(field.type), SCHEMA.field(field.name).type
    if wanted == pa.string():
        return kind in _TEXT
    if wanted == pa.float64():
        return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))
    return bool(pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0))


def wrong_type(field: pa.Field) -> Notice:
    message = f"its type is {field.type}, not {SCHEMA.field(field.name).type}"
    if pa.types.is_floating(field.type) and pa.types.is_integer(SCHEMA.field(field.name).type):
        message += " (a float rounds large integers; cast it to BIGINT in SQL, or use Int64 in pandas)"
    return Notice("wrong-type", message, f"column {field.name}", 1)


def own_names(stored: pa.Schema, header: Header) -> dict[str, str]:
    """New names for a user's own columns that are called as those of format 1.2 are."""
    if "counted_ns" in stored.names:
        return {}
    is_older = header.format_version in BEFORE_1_2
    clashing = (field for field in stored if field.name in ("lane", "labels"))
    own = (field.name for field in clashing if is_older or field.name == "lane" or not fits(field))
    return {name: f"own_{name}" for name in own}


def added_fields(stored: pa.Schema) -> Iterator[pa.Field]:
    """The unknown columns, widened to the types that protobuf holds where that loses nothing."""
    index: list[object] = []
    with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        index = msgspec.json.decode((stored.metadata or {}).get(b"pandas", b"{}"), type=_Pandas).index_columns
    for field in stored:
        if field.name in SCHEMA.names or (field.name in index and field.name.startswith("__index_level_")):
            continue
        kind = _values(field.type)
        if kind in _TEXT or pa.types.is_null(kind):
            kind = pa.string()
        elif pa.types.is_integer(kind) and kind != pa.uint64():
            kind = pa.int64()
        yield pa.field(field.name, pa.float64() if pa.types.is_floating(kind) else kind)


def cast(column: pa.Array, wanted: pa.Field, name: str) -> pa.Array:
    """`column`, from the file called `name`, as `compact_batch` takes it."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if isinstance(column, pa.DictionaryArray):
        values = column.dictionary
        if column.type == wanted.type and not values.null_count and len(values.unique()) == len(values):
            return column
        column = (values.cast(pa.large_string()) if values.type in _TEXT else values).take(column.indices)
    if wanted.type == LABEL:
        return column
    if wanted.type == pa.float64() and pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # Arrow's direct cast is not to the nearest double
    try:
        return column.cast(wanted.type)
    except pa.ArrowInvalid as error:
        problem = Notice("out-of-range", f"a value does not fit {wanted.type}", f"column {wanted.name}", 1)
        raise InvalidProfileError(name, [problem]) from error
