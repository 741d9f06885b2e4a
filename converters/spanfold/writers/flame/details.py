"""Columns as JSON text: the details that a viewer shows, and the record that a drawn event stands for."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Mask, integers, is_any, nullable, valid
from spanfold.model.header import Header, track_columns

SHOWN = (
    *("calls", "self_ns", "cycles", "self_cycles", "start_cycle", "bytes", "tokens", "cost", "cost_unit"),
    *("layer", "step", "op", "shape", "basis", "relation", "value", "duration_ns"),
)
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def with_details(batch: pa.RecordBatch, own: Mask, parents: pa.Array) -> pa.Array:
    """`args` after the typed columns. Each number of a counter is a series, so counters get none."""
    columns = {name: batch[name] for name in SHOWN} | {"parent": parents}
    duration, calls = integers(columns.pop("duration_ns")), integers(batch["calls"])
    mean = np.where((calls > 1) & (duration >= 0), (duration + calls // 2) // np.maximum(calls, 1), NULL)
    columns["ns_per_call"] = nullable(mean)
    args = batch["args"]
    inner = pc.if_else(
        pc.starts_with(args, "{"),
        pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(pc.utf8_rtrim_whitespace(args), 1, -1)),
        pc.binary_join_element_wise('"args":', args, ""),
    )
    members = [
        _member(name, pc.if_else(_has_key(args, name), None, _json(column)))
        for name, column in columns.items()
        if column.null_count < len(column)
    ]
    rest = pc.if_else(pc.equal(inner, ""), None, pc.binary_join_element_wise(",", inner, ""))
    return pc.if_else(own & ~is_any(batch["kind"], "counter"), _object([*members, rest]), args)


def originals(batch: pa.RecordBatch, own: Mask, first_row: int, header: Header) -> pa.Array:
    """Each record's place and columns, less those that its event or its track gives back unchanged."""
    texts = {"row": _json(nullable(np.arange(first_row, first_row + batch.num_rows, dtype=np.int64)))}
    place = pc.index_in(batch["track_id"], pa.array([track.id for track in header.tracks], pa.int32()))
    implied = {name: pa.array(texts.values(), pa.string()) for name, texts in track_columns(header).items()}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if name in ("name", "category") or column.null_count == len(column):
            continue
        texts[name] = column.cast(pa.string()) if name in ("args", "extra") else _json(column)
        if name in implied:
            same = pc.equal(column.cast(pa.string()), implied[name].take(place)).fill_null(False)
            texts[name] = pc.if_else(same, None, texts[name])
    # Null says that the event's args are all the drawing's; with no key at all they are the record's.
    texts["args"] = pc.if_else(own, batch["args"].fill_null("null"), None)
    return _object([_member(name, text) for name, text in texts.items()])


def _json(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.DictionaryArray):
        quoted = [msgspec.json.encode(text).decode() for text in column.dictionary.to_pylist()]
        return pa.array(quoted, pa.string()).take(column.indices)
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):  # JSON has no NaN or infinity
        return pc.if_else(pc.is_finite(column), text, pc.binary_join_element_wise('"', text, '"', ""))
    return text


def _has_key(args: pa.Array, key: str) -> Mask:
    """Where the source's own attributes already use `key`, and so keep it."""
    suspects = pc.and_(pc.match_substring(args, f'"{key}"'), pc.starts_with(args, "{"))
    found = valid(args) & (integers(suspects.cast(pa.int8()), 0) > 0)
    found[found] = [key in _keys(text) for text in args.filter(found).to_pylist()]
    return found


def _keys(text: str) -> Mapping[str, object]:
    try:
        return _MEMBERS.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return {}


def _member(key: str, text: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(f',"{key}":', text, "")


def _object(members: list[pa.Array]) -> pa.Array:
    """The object of these members, each of which is null or starts with a comma."""
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    return pc.binary_join_element_wise("{", pc.utf8_ltrim(joined, ","), "}", "")
