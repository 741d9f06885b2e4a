"""Every event of a timeline, in the order added, with its bulky parts in scratch space."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, integers, is_true, nullable, offsets, valid
from spanfold.model.columns import BATCH_ROWS
from spanfold.model.header import Notices
from spanfold.model.json_text import raw_members
from spanfold.model.scratch_columns import Column, Texts
from spanfold.timeline.chunk import LINKS, SPARSE, TEXTS, Chunk, Numbers
from spanfold.timeline.sparse import Sparse
from spanfold.timeline.types import EventType


class Events:
    """A reader may go back and change events once it knows more. Rows count them in the order added."""

    def __init__(self, notices: Notices) -> None:
        self.notices = notices
        self.count = 0
        self.types: list[EventType] = []
        self.dense = {
            "code": Column(np.int32),
            "name": Column(np.int32),
            "start": Column(np.int64),
            "duration": Column(np.int64),
        }
        # Names and the other short texts; their columns hold numbers of these.
        self.texts = Texts()
        self._codes: dict[EventType, int] = {}
        self._args, self._args_at = Texts(), Column(np.int32)
        self._sparse: dict[str, list[Sparse]] = defaultdict(list)

    @property
    def code(self) -> Ints:
        return self.dense["code"].load()

    @property
    def start(self) -> Ints:
        return self.dense["start"].load()

    @property
    def duration(self) -> Ints:
        return self.dense["duration"].load()

    def type_code(self, wanted: EventType) -> int:
        if (code := self._codes.setdefault(wanted, len(self.types))) == len(self.types):
            self.types.append(wanted)
        return code

    def add(self, chunk: Chunk) -> int:
        """Returns the row of the chunk's first event."""
        first, size = self.count, len(chunk.start_ns)
        if not size:
            return first
        rows = np.arange(first, first + size)
        code = np.broadcast_to(chunk.type, size)
        if chunk.track is not None:
            code = self._on_tracks(code, chunk.track)
        name = pa.array([chunk.name]) if isinstance(chunk.name, str) else chunk.name
        duration = NULL if chunk.duration_ns is None else _integers(chunk.duration_ns)
        columns = (code, self.texts.number(name), _integers(chunk.start_ns), duration)
        for dense, values in zip(self.dense.values(), columns, strict=True):
            dense.append(np.broadcast_to(values, size))
        self._args_at.append(np.full(size, -1) if chunk.args is None else self._store_args(chunk.args))
        for column in SPARSE:
            if (values := getattr(chunk, column)) is not None:
                self.put(column, rows, values)
        self.count += size
        return first

    def extend(self, other: "Events", tracks: Sequence[int]) -> None:
        """Add all of `other`, whose track `i` is `tracks[i]` here."""
        first, text = self.count, self.texts.add(other.texts.all())
        codes = [self.type_code(each._replace(track=tracks[each.track])) for each in other.types]
        self.dense["code"].append(np.array(codes, np.int32)[other.code])
        self.dense["start"].append(other.start)
        self.dense["duration"].append(other.duration)
        self.dense["name"].append(_shifted(other.dense["name"].view(), text))
        self._args_at.append(_shifted(other._args_at.view(), self._args.add(other._args.all())))
        for column, parts in other._sparse.items():
            shift = text if column in TEXTS else first if column in (*LINKS, "operation") else 0
            self._sparse[column] += [Sparse(part.rows + first, part.values + shift) for part in parts if part]
        self.count += other.count

    def put(self, column: str, rows: Ints, values: Numbers) -> None:
        """Set a field of `Chunk` for these rows. A null changes nothing."""
        if column not in (known := ("name", "args", *SPARSE)):
            raise ValueError(f"events have no column {column!r} to set; choose one of {', '.join(known)}")
        if not len(rows):
            return
        if column == "name":
            self.dense["name"].load()[rows] = self.texts.number(values)
        elif column == "args":
            self._args_at.load()[rows] = self._store_args(values)
        else:
            if column in TEXTS:
                values = Sparse.of(self.texts.number(values), -1)
            elif column == "value":
                doubles: pa.Array = values
                values = Sparse(np.flatnonzero(valid(doubles)), doubles.drop_null().to_numpy().view(np.int64))
            elif not isinstance(values, Sparse):
                values = Sparse.of(_integers(values))
            if len(values):
                self._sparse[column].append(Sparse(rows[values.rows], values.values))

    def drop(self, rows: Ints) -> None:
        """Leave these events out of the profile."""
        if len(rows):
            self._sparse["dropped"].append(Sparse(rows, np.zeros(len(rows), np.int64)))

    def sparse(self, column: str) -> Sparse:
        if len(parts := self._sparse[column]) != 1:
            parts[:] = [Sparse.joined(parts)]
        return parts[0]

    def release(self, column: str) -> Sparse:
        """A sparse column, which is then no longer held here."""
        return Sparse.joined(self._sparse.pop(column, []))

    def used_types(self) -> list[EventType]:
        """The types of the events that are not dropped."""
        counts = -np.bincount(self.code[self.sparse("dropped").rows], minlength=len(self.types))
        for first in range(0, self.count, 16 * BATCH_ROWS):  # bincount would widen all codes at once
            counts += np.bincount(self.code[first : first + 16 * BATCH_ROWS], minlength=len(counts))
        return [self.types[code] for code in np.flatnonzero(counts).tolist()]

    def where(self, wanted: Callable[[EventType], object]) -> Mask:
        """For each type code, whether it is wanted."""
        return np.array([bool(wanted(each)) for each in self.types], np.bool_)

    def rows(self, wanted: Callable[[EventType], object], among: Ints | None = None) -> Ints:
        """The events of the wanted types."""
        if not (chosen := self.where(wanted)).any():
            return np.empty(0, np.int64)
        return np.flatnonzero(chosen[self.code]) if among is None else among[chosen[self.code[among]]]

    def named(self, pattern: str, among: Ints | None = None) -> Ints:
        """The events in whose name a regular expression, in RE2's syntax, finds a match."""
        if (among is not None and not len(among)) or not (hits := self._matches(pattern)).any():
            return np.empty(0, np.int64)
        names = self.dense["name"].view()
        return np.flatnonzero(hits[names]) if among is None else among[hits[names[among]]]

    def with_extra(self, pattern: str) -> Ints:
        """As `named`, for the `extra` that events were given."""
        extra = self.sparse("extra")
        return extra.rows[self._matches(pattern)[extra.values]] if len(extra) else extra.rows

    def retype(self, rows: Ints, **changes: Any) -> None:
        """Change fields of the type of these events."""
        if not len(rows):
            return
        recode = np.bincount(self.code[rows], minlength=len(self.types))
        for code in np.flatnonzero(recode).tolist():
            recode[code] = self.type_code(self.types[code]._replace(**changes))
        self.code[rows] = recode[self.code[rows]]

    def retype_all(self, change: Callable[[EventType], EventType]) -> None:
        """Change every type, at no cost for each event."""
        self.types[:] = map(change, self.types)
        self._codes = {each: code for code, each in enumerate(self.types)}

    def move(self, rows: Ints, tracks: Ints) -> None:
        self.code[rows] = self._on_tracks(self.code[rows], tracks)

    def tracks(self, rows: Ints) -> Ints:
        return np.array([each.track for each in self.types], np.int64)[self.code[rows]]

    def names(self, rows: Ints) -> pa.DictionaryArray:
        return self.texts.labels(self._numbers("name", rows))

    def labels(self, column: str, rows: Ints) -> pa.DictionaryArray:
        return self.texts.labels(self._numbers(column, rows))

    def strings(self, column: str, rows: Ints) -> pa.StringArray:
        """The names or another column of texts, in plain form."""
        return self.texts.take(self._numbers(column, rows))

    def args(self, rows: Ints) -> pa.Array:
        """The JSON text of these events' args."""
        args = self._args.take(self._args_at.view()[rows])
        sizes = np.diff(offsets(args))
        present = sizes > 0
        if (sizes == len("null")).any():
            present &= is_true(pc.not_equal(args, "null"))
        if present.all():
            return args
        validity = pa.py_buffer(np.packbits(present, bitorder="little"))
        return pa.Array.from_buffers(pa.string(), len(args), [validity, *args.buffers()[1:]])

    def edit(self, column: str, rows: Ints, edits: Iterable[Callable[[dict[str, Any]], object]]) -> None:
        """Change the members of the `args` or `extra` of a few events, each by its own function."""
        edits = iter(edits)
        for first in range(0, len(rows), BATCH_ROWS):
            batch = rows[first : first + BATCH_ROWS]
            texts = self.args(batch) if column == "args" else self.strings(column, batch)
            edited = list(map(members, texts.to_pylist()))
            for each, edit in zip(edited, edits, strict=False):
                edit(each)
            self.put(column, batch, pa.array(map(msgspec.json.encode, edited), pa.string()))

    def warn(self, rows: Ints, code: str, message: str) -> None:
        if len(rows):
            [name] = self.strings("name", rows[:1]).to_pylist()
            place = f"event {rows[0] + 1:,}" + (f" ({name[:60]})" if name else "")
            self.notices.add(code, message, place, len(rows))

    def _matches(self, pattern: str) -> Mask:
        """For each of `texts`, and then for no text."""
        return np.append(is_true(pc.match_substring_regex(self.texts.all(), pattern)), False)

    def _numbers(self, column: str, rows: Ints) -> Ints:
        return self.dense["name"].view()[rows] if column == "name" else self.sparse(column).at(rows, -1)

    def _store_args(self, args: pa.Array) -> Ints:
        if pa.types.is_dictionary(args.type):
            return self._args.number(args)
        return self._args.add(args) + np.arange(len(args))

    def _on_tracks(self, code: Ints, tracks: Ints) -> Ints:
        pairs = nullable(code.astype(np.int64) << 32 | tracks).dictionary_encode()
        distinct = [divmod(pair, 1 << 32) for pair in pairs.dictionary.to_pylist()]
        codes = [self.type_code(self.types[old]._replace(track=track)) for old, track in distinct]
        return np.array(codes, np.int32)[integers(pairs.indices)]


def members(text: str | None) -> dict[str, Any]:
    """A JSON object's members, as written. Any other value counts as one member."""
    if text is None:
        return {}
    return raw_members(text) if text.startswith("{") else {"value": msgspec.Raw(text)}


def _shifted(numbers: Ints, by: int) -> Ints:
    return np.where(numbers < 0, -1, numbers + by)


def _integers(values: Ints | pa.Array) -> Ints:
    values = values if isinstance(values, np.ndarray) else integers(values.cast(pa.int64()))
    return values.astype(np.int64, copy=False)
