"""A trace's events as Chrome's phases mean them, whoever wrote them."""

from collections.abc import Container
from itertools import compress

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, Mask, combined, integers, is_true, joined_bytes, nullable
from spanfold.model.columns import BATCH_ROWS, Kind
from spanfold.readers.chrome.json.decode import FLOW_PHASES, SPAN_PHASES, Piece, Signature, arg_values
from spanfold.readers.chrome.metadata_events import MetadataEvents
from spanfold.readers.chrome.tracks import Tracks
from spanfold.timeline import Chunk, EventType, TimelineBuilder
from spanfold.timeline.links import neighbours

_ASYNC_PHASES = ("b", "e", "n")
_VALUE = r'(?P<value>"(?:[^"\\]|\\.)*"|[^,}]*)'
# The older way to write an async span.
_RENAMED: dict[str | None, str] = {"S": "b", "F": "e"}

_KINDS: dict[str | None, Kind] = {
    **dict.fromkeys(SPAN_PHASES, "span"),
    **dict.fromkeys("iIRn", "instant"),
    **dict.fromkeys(FLOW_PHASES, "flow"),
    "C": "counter",
}


class Trace:
    """What a dialect is given. Until `tracks.register`, the track of an event's type is its lane's number."""

    def __init__(self, timeline: TimelineBuilder) -> None:
        self.events, self.tracks = timeline.events, Tracks(timeline.name)
        self.metadata: dict[str, msgspec.Raw] = {}
        self.metadata_events = MetadataEvents()
        self.not_events = 0
        # By row, the text of each `ts` and `dur` that is not a time.
        self.odd_starts: dict[int, bytes] = {}
        self.odd_durations: dict[int, bytes] = {}
        self._timeline = timeline
        self._codes: dict[Signature, int] = {}

    def add(self, piece: Piece) -> None:
        self.not_events += piece.not_events
        if not (count := len(piece.start)):
            return
        codes = np.array(list(map(self._code, piece.signatures)), np.int32)[piece.signature_codes]
        names = _labels(piece.name_codes, piece.names)
        buffers = [None, pa.py_buffer(piece.args_bounds), pa.py_buffer(piece.args)]
        args = pa.Array.from_buffers(pa.large_binary(), count, buffers)
        first = self._timeline.add(Chunk(codes, names, piece.start, piece.duration, args=args))
        for column, (rows, values) in piece.numbers.items():
            self.events.put(column, rows + first, values)
        for column, (rows, values, texts) in piece.texts.items():
            if len(rows):
                self.events.put(column, rows + first, _labels(values, texts))
        self.odd_starts |= {row + first: text for row, text in piece.odd_starts.items()}
        self.odd_durations |= {row + first: text for row, text in piece.odd_durations.items()}
        declares = np.array([each.ph == "M" for each in piece.signatures])
        if declares.any():
            rows = np.flatnonzero(declares[piece.signature_codes])
            self.events.drop(rows + first)
            self.metadata_events.add(piece, rows, names, args)

    def categories(self) -> set[str | None]:
        return {each.category for each in self.events.types}

    def spans(self, lanes: Container[int]) -> Ints:
        return self.events.rows(lambda each: each.kind == "span" and each.track in lanes)

    def args(self, rows: Ints, *keys: str) -> list[pa.Array]:
        """For each key, its value in these events' args: a string's content, or the JSON of anything else."""
        found: list[list[pa.Array]] = [[] for _ in keys]
        for first in range(0, len(rows), BATCH_ROWS):
            texts = self.events.args(rows[first : first + BATCH_ROWS])
            objects = pc.binary_join_element_wise(pc.if_else(matching(texts, r"^\{"), texts, "{}"), ",", "")
            columns = arg_values(b"[%b]" % bytes(joined_bytes(objects)[:-1]), keys)
            for parts, values in zip(found, columns, strict=True):
                written = pa.array(map(bytes, values), pa.binary()).cast(pa.string())
                quoted = matching(written, '^"')
                strings = msgspec.json.decode(msgspec.json.encode(list(compress(values, quoted))))
                written = pc.if_else(pc.equal(written, "null"), None, written)
                parts.append(pc.replace_with_mask(written, quoted, pa.array(strings, pa.string())))
        return [pa.chunked_array(parts, pa.string()).combine_chunks() for parts in found]

    def calls_by_name(
        self, work: Ints, wanted: pa.Array, calls: Ints, names: pa.Array, *, by_time: bool
    ) -> tuple[Ints, Ints]:
        """The work that names an earlier call, and the latest call of that name before each."""
        rows = np.append(calls, work)
        key = integers(pa.concat_arrays([names, wanted]).dictionary_encode().indices, -1).astype(np.int64)
        order = np.argsort(self.events.start[rows] if by_time else rows, kind="stable")
        key, rows, is_call = key[order], rows[order], order < len(calls)
        callers, callees = np.flatnonzero(is_call & (key >= 0)), np.flatnonzero(~is_call)
        call, _ = neighbours(key[callers], callers, key[callees], callees)
        return rows[callees[call >= 0]], rows[call[call >= 0]]

    def number_operations(self) -> None:
        """Async events of one category, id and scope are one operation. An `id2.local` is its process's."""
        events, rows = self.events, self.events.rows(lambda each: each.phase in _ASYNC_PHASES)
        if not len(rows):
            return
        extra = events.labels("extra", rows)
        keys_written = bytes(joined_bytes(extra.dictionary))

        def written(key: str) -> Ints:
            if key.encode() not in keys_written:
                return np.full(len(rows), -1)
            found = pc.struct_field(pc.extract_regex(extra.dictionary, f'[{{,]"{key}":{_VALUE}'), "value")
            found = pc.ascii_trim(found, '"')
            return np.append(integers(found.dictionary_encode().indices, -1), -1)[integers(extra.indices, -1)]

        local, code = written("local"), events.code[rows]
        category = pa.array([each.category for each in events.types], pa.string()).dictionary_encode()
        process = np.where(local < 0, -1, self.tracks.process_numbers()[events.tracks(rows)])
        ids = map(written, ("id", "global", "scope"))
        events.put("operation", rows, combined(integers(category.indices, -1)[code], *ids, local, process))

    def _code(self, signature: Signature) -> int:
        if (code := self._codes.get(signature)) is None:
            phase, category, pid, tid, scope, binding = msgspec.structs.astuple(signature)
            phase = _RENAMED.get(phase, phase)
            extra = {key: value for key, value in (("s", scope), ("bp", binding)) if value is not None}
            meant = EventType(
                _KINDS.get(phase, "other"),
                0 if phase == "M" else self.tracks.lane(pid, tid, phase in _ASYNC_PHASES),
                category,
                phase=phase,
                extra=msgspec.json.encode(extra).decode() if extra else None,
                edge="begin" if phase in ("B", "b") else "end" if phase in ("E", "e") else None,
                binds_next=phase == "f" and binding != "e",
            )
            code = self._codes[signature] = self.events.type_code(meant)
        return code


def matching(texts: pa.Array, pattern: str) -> Mask:
    return is_true(pc.match_substring_regex(texts, pattern))


def _labels(codes: Ints, texts: pa.Array | list[str] | list[bytes]) -> pa.DictionaryArray:
    texts = pa.array(texts, pa.large_binary()) if isinstance(texts, list) else texts
    return pa.DictionaryArray.from_arrays(nullable(codes, -1), texts, safe=False)
