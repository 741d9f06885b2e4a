"""A trace's events as Chrome's phases mean them, whoever wrote them."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, combined, integers, nullable
from spanfold.model.columns import Kind
from spanfold.readers.chrome.json.decode import FLOW_PHASES, SPAN_PHASES, Piece, Signature
from spanfold.readers.chrome.tracks import Tracks
from spanfold.timeline import Chunk, EventType, TimelineBuilder

ASYNC_PHASES = ("b", "e")

_KINDS: dict[str | None, Kind] = {
    **dict.fromkeys(SPAN_PHASES, "span"),
    **dict.fromkeys("iI", "instant"),
    **dict.fromkeys(FLOW_PHASES, "flow"),
    "C": "counter",
}


class Trace:
    """What a dialect is given. Until `tracks.register`, the track of an event's type is its lane's number."""

    def __init__(self, timeline: TimelineBuilder) -> None:
        self.events, self.tracks = timeline.events, Tracks(timeline.name)
        self.metadata: dict[str, msgspec.Raw] = {}
        self.metadata_events: dict[int, bytes] = {}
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
            self.events.put(column, rows + first, _labels(values, texts))
        self.odd_starts |= {row + first: text for row, text in piece.odd_starts.items()}
        self.odd_durations |= {row + first: text for row, text in piece.odd_durations.items()}
        for row, text in piece.metadata:
            self.metadata_events[row + first] = text
            self.tracks.declare(text)
        self.events.drop(np.array([row + first for row, _ in piece.metadata], np.int64))

    def categories(self) -> set[str | None]:
        return {each.category for each in self.events.types}

    def number_operations(self) -> None:
        """Async events of one category, id and scope are one operation. An `id2.local` is its process's."""
        events, rows = self.events, self.events.rows(lambda each: each.phase in ASYNC_PHASES)
        if not len(rows):
            return
        extra = events.labels("extra", rows)

        def written(key: str, value: str = r'"?(?P<value>(?:[^"\\,}]|\\.)*)') -> Ints:
            found = pc.struct_field(pc.extract_regex(extra.dictionary, f'[{{,]"{key}":{value}'), "value")
            return np.append(integers(found.dictionary_encode().indices, -1), -1)[integers(extra.indices, -1)]

        local, code = written("local"), events.code[rows]
        category = pa.array([each.category for each in events.types], pa.string()).dictionary_encode()
        process = np.where(local < 0, -1, self.tracks.process_numbers()[events.tracks(rows)])
        keys = (
            integers(category.indices, -1)[code],
            *map(written, ("id", "global", "scope")),
            local,
            process,
        )
        events.put("operation", rows, combined(*keys))

    def _code(self, signature: Signature) -> int:
        if (code := self._codes.get(signature)) is None:
            phase, category, pid, tid, scope, binding = signature
            extra = {key: value for key, value in (("s", scope), ("bp", binding)) if value is not None}
            meant = EventType(
                _KINDS.get(phase, "other"),
                0 if phase == "M" else self.tracks.lane(pid, tid, phase in ASYNC_PHASES),
                category,
                phase=phase,
                extra=msgspec.json.encode(extra).decode() if extra else None,
                edge="begin" if phase in ("B", "b") else "end" if phase in ("E", "e") else None,
                binds_next=phase == "f" and binding != "e",
            )
            code = self._codes[signature] = self.events.type_code(meant)
        return code


def _labels(codes: Ints, texts: list[str | None] | list[bytes]) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(nullable(codes, -1), pa.array(texts, pa.large_binary()), safe=False)
