"""Debug annotations as JSON args, and the columns that some of them fill."""

from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, booleans, combined, integers, nullable, valid
from spanfold.model.header import Notices
from spanfold.readers.binary.wire import FIXED64, NESTED, Messages, Slices
from spanfold.readers.events.columns import joined, quoted
from spanfold.readers.perfetto.interned import LimitError, Tables, repeated, text_of
from spanfold.support import limits
from spanfold.support.perfetto_fields import Annotation, Interned

_NUMBERS = {
    "correlation": "correlation_id",
    "corr_id": "correlation_id",
    "bytes": "bytes",
    "copy_bytes": "bytes",
}
_NUMBERS |= {"begin_ns": "begin_ns", "end_ns": "end_ns"}
_SHAPES = ("Input Dims", "Input dims")
_UNREAD = '"(protobuf message, not read)"'


class Members(NamedTuple):
    """Distinct keys with their values as JSON, and each use of one: its owner's row, ascending, and which."""

    key: pa.StringArray
    value: pa.StringArray
    owner: Ints
    code: Ints

    def objects(self, rows: int) -> pa.StringArray:
        """Each row's JSON object, or null if it has no members."""
        members = joined(quoted(self.key.fill_null("")), ":", self.value.fill_null("null"))
        return _enclosed("{", repeated(members, self.code), self.owner, rows, "}")

    def columns(self, rows: int) -> dict[str, pa.Array]:
        """Correlation ids, sizes and shapes, and the times that rocprofv3 repeats."""
        known = integers(pc.index_in(self.key, pa.array([*_NUMBERS, *_SHAPES])), -1)
        found: dict[str, pa.Array] = {}
        for number in np.unique(known[known >= 0]).tolist():
            name, distinct = [*_NUMBERS.values(), *["shape"] * len(_SHAPES)][number], known == number
            values = self.value.filter(distinct)
            if name == "shape":  # release 1.0 wrote the list as a string
                values = pc.replace_substring_regex(values, r'^"(\[[][\d,\s-]*)"$', r"\1")
            else:
                whole = pc.and_(
                    pc.ascii_is_decimal(values), pc.less_equal(_padded(values), str(2**63 - 1).rjust(20))
                )
                values = pc.if_else(whole, values, None).cast(pa.int64())
            uses, place = np.flatnonzero(distinct[self.code]), np.full(rows, -1)
            place[self.owner[uses]] = (np.cumsum(distinct) - 1)[self.code[uses]]
            column = values.take(nullable(place, -1))
            found[name] = pc.coalesce(found[name], column) if name in found else column
        return found


def _padded(digits: pa.StringArray) -> pa.StringArray:
    return pc.ascii_lpad(digits, 20)


def _enclosed(opening: str, items: pa.StringArray, owner: Ints, rows: int, closing: str) -> pa.StringArray:
    counts = np.bincount(owner, minlength=rows)
    lists = pa.ListArray.from_arrays(
        np.append(0, np.cumsum(counts)).astype(np.int32), items, mask=booleans(counts == 0)
    )
    return joined(opening, pc.binary_join(lists, ","), closing)


class Annotations:
    def __init__(self, tables: Tables, notices: Notices) -> None:
        self._names, self._strings = tables[Interned.ANNOTATION_NAMES], tables[Interned.ANNOTATION_STRINGS]
        self._notices = notices

    def members(self, holders: Messages, field: int, epoch: Ints, depth: int = 0) -> Members:
        """The annotations in a field. Most repeat, so each distinct one is decoded once."""
        if depth > limits.JSON_DEPTH // 2:
            raise LimitError(f"an argument nests over {limits.JSON_DEPTH // 2} deep")
        owner, listed = holders.repeated(field)
        code = combined(integers(listed.binary().dictionary_encode().indices), epoch[owner])
        example = np.empty(code.max(initial=-1) + 1, np.int64)
        example[code] = np.arange(len(code))
        key, value = self._decoded(listed.take(example), epoch[owner[example]], depth)
        if not depth and pc.any(unread := pc.ends_with(value, _UNREAD)).as_py():
            message = "an argument's value is a protobuf message, which is not read"
            self._notices.add("value-not-read", message, count=unread.take(code).true_count)
        return Members(key, value, owner, code)

    def _decoded(self, listed: Slices, epoch: Ints, depth: int) -> tuple[pa.StringArray, pa.StringArray]:
        found = Messages(listed)
        key = pc.coalesce(
            text_of(found, Annotation.NAME_TEXT), self._names.text(epoch, found, Annotation.NAME)
        )
        values = [pa.nulls(found.rows, pa.string())]
        for field in np.flatnonzero(np.bincount(np.minimum(found.fields()[1], 99))).tolist():
            if (value := self._value(found, field, epoch, depth)) is not None:
                values.append(value)
        return key, pc.coalesce(*values)

    def _value(self, found: Messages, field: int, epoch: Ints, depth: int) -> pa.Array | None:
        """The JSON of one of the fields that can hold a value, where it is present."""
        match field:
            case Annotation.ENTRIES:
                return self.members(found, field, epoch, depth + 1).objects(found.rows)
            case Annotation.ITEMS:  # an empty list cannot be told from no value, and is far more common
                items = self.members(found, field, epoch, depth + 1)
                return _enclosed(
                    "[", repeated(items.value.fill_null("[]"), items.code), items.owner, found.rows, "]"
                )
            case Annotation.TEXT:
                return quoted(text_of(found, field))
            case Annotation.STRING:
                entry = self._strings.of(epoch, found, field)
                texts, is_json = (
                    repeated(self._strings.texts, entry),
                    valid(repeated(self._strings.own, entry)),
                )
                return pc.coalesce(_json_or_string(pc.if_else(booleans(is_json), texts, None)), quoted(texts))
            case Annotation.JSON:
                return _json_or_string(text_of(found, field))
            case Annotation.DOUBLE:
                absent = ~found.has(field, FIXED64)
                return _doubles(pa.array(found.number(field, FIXED64).view(np.float64), mask=absent))
            case Annotation.BOOL | Annotation.INT | Annotation.UINT | Annotation.POINTER:
                bits = found.number(field)
                typed = (
                    bits != 0
                    if field == Annotation.BOOL
                    else bits
                    if field == Annotation.INT
                    else bits.view(np.uint64)
                )
                return pa.array(typed, mask=~found.has(field)).cast(pa.string())
            case Annotation.OLD_NESTED | Annotation.PROTO:
                return pc.if_else(booleans(found.has(field, NESTED)), _UNREAD, None)
        return None


def _doubles(doubles: pa.Array) -> pa.StringArray:
    """As JSON, which has no NaN or infinity."""
    texts = pc.replace_substring_regex(doubles.cast(pa.string()), r"^-?\d+$", r"\0.0")
    return pc.if_else(pc.is_finite(doubles), texts, joined('"', texts, '"'))


def _json_or_string(texts: pa.StringArray) -> pa.StringArray:
    coded = texts.dictionary_encode()
    return pa.array(map(_checked, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _checked(text: str) -> bytes:
    try:
        return msgspec.json.format(text.encode(), indent=-1)
    except (msgspec.DecodeError, RecursionError):
        return msgspec.json.encode(text)
