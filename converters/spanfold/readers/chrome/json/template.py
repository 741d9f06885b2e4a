"""Where the values lie in an event, worked out once for all events that differ from it only in digits.

    {"ph": "X", "name": "mm 9", "ts": 999.99, "args": {"correlation": 99}, "tid": 9}
    '---- label 0 -----' name '---1--'  ts  '---2----'------ args ------''label 3'

A label is the text between the values of `name`, `ts`, `dur`, `id` and `args`. Events with equal labels have
the same signature. Templates are made many at a time, from one text that joins their events.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from spanfold.model.arrays import Ints, Mask, binary, nullable
from spanfold.readers.chrome.json.decode import (
    COPIED_ARGS,
    FLOW_PHASES,
    NO_VALUE,
    NOT_JSON,
    SPAN_PHASES,
    Signature,
    arg_values,
)
from spanfold.readers.chrome.json.syntax import nested_over
from spanfold.support import limits

# What becomes of each byte of the args: white space goes, and a number's first digit must not be 0.
# Each is a byte that cannot stand there in JSON.
DROP, KEEP, NOT_ZERO = 0, 1, ord("0")
LABELS = tuple(f"label {number}" for number in range(6))
NUMBERS = ("flow_id", "correlation_id", "bytes")
# Each is the start and end of a run of bytes. A field that an event lacks is empty.
FIELDS = ("ts", "ts fraction", "dur", "dur fraction", "name", "args", "shape", *NUMBERS, *LABELS)

_SPACE = b" \t\r\n"


class Template(NamedTuple):
    """`places` has two int32 for each of `FIELDS`, then the size of the args without white space."""

    places: bytes
    args_actions: bytes
    # All the labels, with their digits still 9s. `places` has only those that have digits.
    labels: bytes


class _Plain(Signature, frozen=True, gc=False, forbid_unknown_fields=True):
    name: Raw = NO_VALUE
    ts: Raw = NO_VALUE
    dur: Raw = NO_VALUE
    id: Raw = NO_VALUE
    args: Raw = NO_VALUE


_PLAIN = msgspec.json.Decoder(_Plain).decode


def make_templates(texts: Sequence[bytes]) -> list[Template | None]:
    """The templates of events, each with the comma after it and every digit a 9. None if one is not plain."""
    bare = [text.rstrip(_SPACE) for text in texts]
    text = _Text(b"[%b]" % b",".join([each[:-1] for each in bare]), np.array(list(map(len, bare))))
    events = [
        _decoded(text.view[begin:end]) if _may_be_plain(each, whole) else None
        for begin, end, each, whole in zip(text.begins.tolist(), text.ends.tolist(), bare, texts, strict=True)
    ]
    if not all(events):  # one that is not JSON could hide where the strings of the others are
        rest = [whole for whole, event in zip(texts, events, strict=True) if event]
        made = iter(make_templates(rest) if rest else ())
        return [next(made) if event else None for event in events]
    return _templates(text, events)


def _may_be_plain(bare: bytes, whole: bytes) -> bool:
    ended = bare.endswith(b",") or whole.endswith(b"]")
    deep = len(bare) > 2 * limits.JSON_DEPTH and nested_over(bare, limits.JSON_DEPTH - 1)
    return ended and not deep and b"\\u" not in bare


def _decoded(event: memoryview) -> _Plain | None:
    try:
        str(event, "utf-8")
        return _PLAIN(event)
    except NOT_JSON:
        return None


class _Text:
    """Sound events, joined into one JSON array."""

    def __init__(self, text: bytes, sizes: Ints) -> None:
        self.bytes, self.view, self.data = text, memoryview(text), np.frombuffer(text, np.uint8)
        self.ends = np.cumsum(sizes)
        self.begins = self.ends - sizes + 1

    def places(self, values: list[Raw]) -> Ints:
        """Where each value starts and ends, or zeros. What msgspec leaves raw is a view of the text."""
        rows = [row for row, value in enumerate(values) if value is not NO_VALUE]
        found = np.zeros((2, len(values)), np.int64)
        if rows:
            begin = np.array([pa.py_buffer(values[row]).address for row in rows]) - self.data.ctypes.data
            assert begin.min() > 0 and begin.max() < len(self.data)
            found[:, rows] = begin, begin + [len(values[row]) for row in rows]
        return found

    def byte_actions(self) -> npt.NDArray[np.uint8]:
        unescaped = self.bytes.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        data = np.frombuffer(unescaped, np.uint8)
        outside = ~np.logical_xor.accumulate(data == ord('"'))
        actions = (~outside | (data > ord(" "))).view(np.uint8)
        digit = outside & (data == ord("9"))
        first = np.flatnonzero(digit[1:-1] & digit[2:] & ~digit[:-2]) + 1
        before = np.where(data[first - 1] == ord("-"), data[first - 2], data[first - 1])
        actions[first[~np.isin(before, list(b".eE+"))]] = NOT_ZERO
        return actions

    def nines(self, begin: Ints, end: Ints) -> Ints:
        """How many digits, at most 19, each stretch begins with."""
        window = self.data.take(begin[:, None] + np.arange(20), mode="clip") == ord("9")
        window[:, -1] = False
        count: Ints = np.minimum(window.argmin(axis=1), np.maximum(end - begin, 0))
        return count

    def is_integer(self, begin: Ints, end: Ints) -> Mask:
        found: Mask = (self.nines(begin, end) == end - begin) & (end - begin <= 18)
        return found


def _templates(text: _Text, events: list[Any]) -> list[Template | None]:
    values = {
        key: text.places([getattr(each, key) for each in events])
        for key in ("name", "ts", "dur", "id", "args")
    }
    places = {"flow_id": values["id"], "args": values["args"]}
    places["name"] = np.where(values["name"] > 0, values["name"] + [[1], [-1]], 0)
    plain = np.array([each.id is NO_VALUE or each.ph in FLOW_PHASES for each in events])
    plain &= text.is_integer(*values["id"]) & (
        (values["name"][0] == 0) | (text.data[values["name"][0]] == ord('"'))
    )
    for key in ("ts", "dur"):
        begin, end = values[key]
        point = begin + text.nines(begin, end)
        decimals = np.minimum(point + 1, end)
        fraction = (text.data[point] == ord(".")) & text.is_integer(decimals, end) & (end - decimals <= 3)
        plain &= ((point == end) | fraction) & (point - begin <= 16)
        places[key], places[f"{key} fraction"] = np.stack([begin, point]), np.stack([decimals, end])

    cuts = np.concatenate(list(values.values()))
    cuts = np.vstack([text.begins, np.sort(np.where(cuts > 0, cuts, text.ends), axis=0), text.ends])
    nines = np.flatnonzero(text.data == ord("9"))
    for label, between in zip(LABELS, cuts.reshape(len(LABELS), 2, -1), strict=True):
        places[label] = between * (np.diff(np.searchsorted(nines, between), axis=0) > 0)
    parts = binary(text.bytes, cuts.T.ravel())
    labels = [
        parts.take(nullable(np.arange(first, cuts.size, len(cuts)))) for first in range(0, len(cuts), 2)
    ]

    spans = np.array([each.ph in SPAN_PHASES for each in events]) & (text.data[values["args"][0]] == ord("{"))
    ids, sizes, shapes, older_shapes = _arg_places(events, values["args"][0], spans)
    places["shape"] = np.where(shapes[1] > 0, shapes, older_shapes)
    for column, (begin, end) in (("correlation_id", ids), ("bytes", sizes)):
        quoted = (text.data[begin] == ord('"')) & (column == "correlation_id")
        number = quoted | np.isin(text.data[begin], list(b"-9"))
        begin, end = places[column] = np.where(number, [begin + quoted, end - quoted], 0)
        plain &= text.is_integer(begin, end) & (~quoted | (end > begin))

    actions, (begin, end) = text.byte_actions(), values["args"]
    dropped = np.flatnonzero(actions == DROP)
    size = end - begin - (np.searchsorted(dropped, end) - np.searchsorted(dropped, begin))
    table = np.vstack([*(np.maximum(places[field] - text.begins, 0) for field in FIELDS), size])
    rows, all_actions = np.ascontiguousarray(table.T, np.int32), actions.tobytes()
    columns = (
        begin.tolist(),
        end.tolist(),
        pc.binary_join_element_wise(*labels, b"\0").to_pylist(),
        plain.tolist(),
    )
    return [
        Template(row.tobytes(), all_actions[first:last], label) if sound else None
        for row, first, last, label, sound in zip(rows, *columns, strict=True)
    ]


def _arg_places(events: list[Any], begins: Ints, spans: Mask) -> list[Ints]:
    """Where the `COPIED_ARGS` of `spans` are, given where their args begin."""
    args = [each.args if is_span else b"{}" for each, is_span in zip(events, spans.tolist(), strict=True)]
    joined = _Text(b"[%b]" % b",".join(args), np.array(list(map(len, args))) + 1)
    found = map(joined.places, arg_values(joined.bytes, COPIED_ARGS))
    return [np.where(at > 0, at + begins - joined.begins, 0) for at in found]
