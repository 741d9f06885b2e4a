"""Single keys out of many rows' `args`, without parsing each row in Python."""

import re
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import integers, joined_bytes
from spanfold.trees.labels import Labels
from spanfold.trees.records import Floats

_ROWS_AT_ONCE = 1 << 14
_TEXT = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
# A list ends at the last bracket before the next key, whose colon is outside any text or object.
_LIST = rf'\[(?:{_TEXT}|\{{[^{{}}]*\}}|[^"{{}}:])*\]'


def _extract(args: pa.ChunkedArray, key: str, value: str) -> pa.Array:
    pattern = rf'"{re.escape(key)}"\s*:\s*{value}'
    return pc.struct_field(pc.extract_regex(args, pattern), "value").combine_chunks()


def texts(args: pa.ChunkedArray, key: str) -> Labels:
    """The JSON of each row's text, number or list under `key`."""
    found = _extract(args, key, f"(?P<value>{_TEXT}|{_NUMBER}|{_LIST})").dictionary_encode()
    return Labels.of(integers(found.indices, -1), [*found.dictionary.to_pylist(), None])


def numbers(args: pa.ChunkedArray, key: str) -> Floats:
    """Each row's number under `key`, in quotes or not, or NaN."""
    found = _extract(args, key, f'"?(?P<value>{_NUMBER})"?\\s*[,}}]').cast(pa.float64())
    return np.asarray(found.to_numpy(zero_copy_only=False))


def columns(args: pa.ChunkedArray, schema: pa.Schema) -> pa.Table:
    """Several keys whose types the format fixes. For many rows it is much quicker than a key at a time."""
    options = pyarrow.json.ParseOptions(schema, newlines_in_values=True, unexpected_field_behavior="ignore")
    tables = []
    for first in range(0, len(args), _ROWS_AT_ONCE):
        text = joined_bytes(
            args[first : first + _ROWS_AT_ONCE].fill_null("{}").cast(pa.string()).combine_chunks()
        )
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        try:
            tables.append(pyarrow.json.read_json(pa.BufferReader(text), reading, options))
        except pa.ArrowInvalid as error:
            raise SpanfoldError(
                f"some records' args are not as their role says ({error}); record again"
            ) from error
    return pa.concat_tables(tables)


def decoded(text: str | None) -> Any:
    """The value of one of `texts`, or None."""
    try:
        return orjson.loads(text or "null")
    except orjson.JSONDecodeError:
        return None
