"""Debug annotations as JSON args, and the columns that some of them fill."""

from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, booleans, first_rows, is_true
from spanfold.readers.binary.wire import NESTED, Messages
from spanfold.readers.events.columns import joined, joined_by_row, quoted
from spanfold.readers.perfetto.interned import LimitError, repeated
from spanfold.readers.perfetto.trace import Trace
from spanfold.support import limits
from spanfold.support.perfetto_fields import Annotation, Interned
from spanfold.timeline import Events

# The column that each key fills. Of two for one column, the later counts.
_COLUMNS = {"corr_id": "correlation_id", "correlation": "correlation_id"}
_COLUMNS |= {"copy_bytes": "bytes", "bytes": "bytes", "Input dims": "shape", "Input Dims": "shape"}
_UNREAD = '"(protobuf message, not read)"'


class Members(NamedTuple):
    """Distinct keys with their values as JSON, and each use of one: its owner's row, ascending, and which."""

    key: pa.StringArray
    value: pa.StringArray
    owner: Ints
    code: Ints

    def text(self, rows: int) -> pa.StringArray:
        """What each row's JSON object has between its braces, or null if it has no members."""
        members = joined(quoted(self.key.fill_null("")), ":", self.value.fill_null("null"))
        return joined_by_row(repeated(members, self.code), self.owner, rows, ",")

    def of(self, key: str, is_shape: bool = False) -> tuple[Ints, pa.Array]:
        """The rows that have `key`, and their values: as shapes, or else those that are whole numbers."""
        if not (chosen := is_true(pc.equal(self.key, key))).any():
            return self.owner[:0], pa.nulls(0)
        values, uses = self.value.filter(chosen), np.flatnonzero(chosen[self.code])
        if is_shape:  # release 1.0 wrote the list as a string
            values = pc.replace_substring_regex(values, r'^"(\[[][\d,\s-]*)"$', r"\1")
        else:
            fits = pc.less_equal(pc.ascii_lpad(values, 20), str(2**63 - 1).rjust(20))
            values = pc.if_else(pc.and_(pc.ascii_is_decimal(values), fits), values, None).cast(pa.int64())
        return self.owner[uses], values.take((np.cumsum(chosen) - 1)[self.code[uses]])

    def put_columns(self, events: Events, first: int) -> None:
        """Give correlation ids, sizes and shapes to the events from row `first` on."""
        for key, column in _COLUMNS.items():
            rows, values = self.of(key, is_shape=column == "shape")
            events.put(column, first + rows, values)


def annotations(trace: Trace, holders: Messages, field: int, epoch: Ints, depth: int = 0) -> Members:
    """Those in a field. Most repeat, so each distinct one is decoded once."""
    if depth > limits.JSON_DEPTH // 2:
        raise LimitError(f"an argument nests over {limits.JSON_DEPTH // 2} deep")
    owner, code, found = holders.distinct(field, epoch)
    epoch, names = epoch[owner[first_rows(code)]], trace.tables[Interned.ANNOTATION_NAMES]
    key = pc.coalesce(found.text(Annotation.NAME_TEXT), names.text(epoch, found, Annotation.NAME))
    present = np.flatnonzero(np.bincount(np.minimum(found.fields()[1], 99))).tolist()
    values = (_value(trace, found, each, epoch, depth) for each in present)
    value = pc.coalesce(pa.nulls(found.rows, pa.string()), *filter(None, values))
    if not depth:
        message = "an argument's value is a protobuf message, which is not read"
        trace.notices.add("value-not-read", message, count=pc.ends_with(value, _UNREAD).take(code).true_count)
    return Members(key, value, owner, code)


def _value(trace: Trace, found: Messages, field: int, epoch: Ints, depth: int) -> pa.StringArray | None:
    """The JSON of one of the fields that can hold a value, where it is present."""
    match field:
        case Annotation.ENTRIES:
            return joined("{", annotations(trace, found, field, epoch, depth + 1).text(found.rows), "}")
        case Annotation.ITEMS:  # an empty list cannot be told from no value, and is far more common
            items = annotations(trace, found, field, epoch, depth + 1)
            texts = repeated(items.value.fill_null("[]"), items.code)
            return joined("[", joined_by_row(texts, items.owner, found.rows, ","), "]")
        case Annotation.TEXT:
            return quoted(found.text(field))
        case Annotation.STRING:
            strings = trace.tables[Interned.ANNOTATION_STRINGS]
            entry = strings.of(epoch, found, field)
            texts, is_json = repeated(strings.texts, entry), repeated(strings.own, entry).is_valid()
            return pc.coalesce(_json_or_string(pc.if_else(is_json, texts, None)), quoted(texts))
        case Annotation.JSON:
            return _json_or_string(found.text(field))
        case Annotation.DOUBLE:  # JSON has no NaN or infinity
            doubles = found.optional(field, np.float64)
            texts = pc.replace_substring_regex(doubles.cast(pa.string()), r"^-?\d+$", r"\0.0")
            return pc.if_else(pc.is_finite(doubles), texts, quoted(texts))
        case Annotation.BOOL:
            return found.optional(field).cast(pa.bool_()).cast(pa.string())
        case Annotation.INT | Annotation.UINT | Annotation.POINTER:
            return found.optional(field, np.int64 if field == Annotation.INT else np.uint64).cast(pa.string())
        case Annotation.OLD_NESTED | Annotation.PROTO:
            return pc.if_else(booleans(found.has(field, NESTED)), _UNREAD, None)
    return None


def _json_or_string(texts: pa.StringArray) -> pa.StringArray:
    coded = texts.dictionary_encode()
    return pa.array(map(_checked, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _checked(text: str) -> bytes:
    try:
        return msgspec.json.format(text.encode(), indent=-1)
    except (msgspec.DecodeError, RecursionError):
        return msgspec.json.encode(text)
