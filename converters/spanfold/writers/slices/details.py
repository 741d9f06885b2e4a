"""Columns that a viewer's format has no place for, as JSON: shown among the args, or kept in a mark."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, Mask, bounds_of, integers, is_any, is_true, labels, nullable, valid
from spanfold.model.columns import LABEL
from spanfold.model.members import members, unquoted
from spanfold.readers.events.columns import joined, quoted
from spanfold.support.viewers import CAPTURED
from spanfold.trees.labels import classes

Columns = dict[str, pa.Array]

# A drawing has these columns too: whether the layout moved a record, and two more details.
DRAWN = pa.schema([("moved", pa.bool_()), ("parent", LABEL), ("ns_per_call", pa.int64())])
_OF_TIMELINES = ("op", "layer", "tokens", "shape", "bytes", "start_cycle", "cycles", "cost", "cost_unit")
_OF_REPLAYS = ("launch_shape", "extra")
_OF_DRAWINGS = (
    *("calls", "self_ns", "cycles", "self_cycles", "start_cycle", "bytes", "tokens", "cost", "cost_unit"),
    *("layer", "step", "op", "shape", "basis", "relation", "value", "parent", "ns_per_call"),
)
_OF_MARKS = ("role", "basis", "relation", "step", "launch_op")
TIMELINE_COLUMNS = (*_OF_TIMELINES, *_OF_MARKS, *_OF_REPLAYS, "kind", "phase", "args")
DRAWING_COLUMNS = (*_OF_DRAWINGS, "kind", "moved", "args")
_MARKED = ("op", "layer", "tokens", "shape", "bytes")


def is_async(batch: pa.RecordBatch) -> Mask:
    return is_any(batch["kind"], "span") & is_any(batch["phase"], "b")


def is_drawn(batch: pa.RecordBatch) -> bool:
    return "moved" in batch.schema.names


def details_of(batch: pa.RecordBatch) -> Columns:
    """What a viewer shows beside the args. Each number of a counter is a series, so counters get none."""
    found, hidden = _of_timeline(batch), is_any(batch["kind"], "counter")
    if is_drawn(batch):
        hidden |= ~(is_true(batch["moved"]) | has_details(found, batch.num_rows))
        found = {name: batch[name] for name in _OF_DRAWINGS}
    return {name: _without(each, hidden) for name, each in found.items() if each.null_count < len(each)}


def has_details(details: Columns, rows: int) -> Mask:
    found: Mask = np.logical_or.reduce([np.zeros(rows, np.bool_), *map(valid, details.values())])
    return found


def _of_timeline(batch: pa.RecordBatch) -> Columns:
    """The details of a timeline's rows, less what their args give as `Input Dims` and `bytes`."""
    found, args = {name: batch[name] for name in _OF_TIMELINES}, batch["args"]
    if (shape := batch["shape"]).null_count < len(shape):
        codes, example = integers(shape.indices, -1), np.zeros(len(shape.dictionary) + 1, np.int64)
        example[codes] = np.arange(len(codes))
        examples = zip(shape.dictionary.to_pylist(), args.take(example[:-1]).to_pylist(), strict=True)
        found["shape"] = labels(
            codes, [None if f'"Input Dims":{text}' in (stated or "") else text for text, stated in examples]
        )
    if len(rows := np.flatnonzero(valid(batch["bytes"]))):
        stated = np.zeros(batch.num_rows, np.bool_)
        stated[rows] = is_true(pc.match_substring(args.take(rows), '"bytes":'))
        found["bytes"] = _without(batch["bytes"], stated)
    return found


def with_details(batch: pa.RecordBatch, details: Columns) -> pa.Array:
    """`args` after `details`."""
    args, rows = batch["args"], has_details(details, batch.num_rows)
    if not rows.any():
        return args
    own = _without(args, ~rows)
    inner = pc.if_else(
        pc.starts_with(own, "{"),
        pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(pc.utf8_rtrim_whitespace(own), 1, -1)),
        joined('"args":', own),
    )
    taken = _keys_in_use(own, list(details))
    texts = {name: as_json(_without(column, taken[name])) for name, column in details.items()}
    rest = pc.if_else(pc.equal(inner, ""), None, joined(",", inner))
    return pc.if_else(rows, json_object(texts, rest), args)


def marks(batch: pa.RecordBatch, details: Columns) -> pa.DictionaryArray:
    """What each row needs, beside its event, to read back as it was: `{"role":"kernel","basis":"device"}`."""
    columns = {name: batch[name] for name in _OF_MARKS}
    columns |= {name: details[name] for name in _MARKED if name in details}
    paired = batch["extra"].dictionary.filter(pc.match_substring(batch["extra"].dictionary, f'"{CAPTURED}":'))
    if len(paired):  # no operator's span has these
        others = ~is_any(batch["extra"], *paired.to_pylist())
        columns |= {name: _without(batch[name], others) for name in _OF_REPLAYS}
    apart = is_async(batch)
    codes, example = combinations(*columns.values(), nullable(apart.astype(np.int8), 0))
    columns = {name: column.take(example) for name, column in columns.items()}
    for name, usual in (("basis", "wall"), ("relation", "part")):
        columns[name] = _without(columns[name], is_any(columns[name], usual))
    texts = {name: as_json(column) for name, column in columns.items()}
    texts["async"] = pc.if_else(apart[example], "true", None)
    return pa.DictionaryArray.from_arrays(codes, json_object(texts), safe=False)


def combinations(*columns: pa.Array) -> tuple[Ints, Ints]:
    """A number for each distinct row of `columns`, and an example of each.

    a b       number      example
    x 7       0           [0, 1]
    y 7       1
    x 7       0
    """
    keys = (
        integers(each.indices, -1) if isinstance(each, pa.DictionaryArray) else integers(each)
        for each in columns
        if each.null_count < len(each)
    )
    return classes(np.zeros(len(columns[0]), np.int32), *keys)


def as_json(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.DictionaryArray):
        return quoted(column.dictionary).take(column.indices)
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):  # JSON has no NaN or infinity
        return pc.if_else(pc.is_finite(column), text, quoted(text))
    return text


def json_object(texts: Columns, *rest: pa.Array) -> pa.Array:
    """An object of the `texts` that are not null in a row, and of `rest`, whose members follow commas."""
    parts = (joined(f',"{key}":', text) for key, text in texts.items())
    inner = pc.binary_join_element_wise(*parts, *rest, "}", "", null_handling="replace")
    return joined("{", pc.ascii_ltrim(inner, ","))


def _without(column: pa.Array, rows: Mask) -> pa.Array:
    return column.take(pa.array(np.arange(len(rows)), mask=rows)) if rows.any() else column


def _keys_in_use(args: pa.Array, keys: list[str]) -> dict[str, Mask]:
    """Where the source's own attributes already use each of `keys`, and so keep it."""
    found = members(
        pc.if_else(pc.match_substring_regex(args, f'(?s)^\\{{.*"({"|".join(keys)})"'), args, None)
    )
    names = unquoted(found.keys).dictionary_encode()
    return {key: np.diff(bounds_of(is_any(names, key)[found.entry])[found.bounds]) > 0 for key in keys}
