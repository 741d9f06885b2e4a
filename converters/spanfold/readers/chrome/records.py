"""Puts a trace's profile together: the header, and the records a batch at a time."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, labels, nullable
from spanfold.model.columns import BATCH_ROWS, COMPACT, compact_batch, constant
from spanfold.model.header import Header, Notices, Source
from spanfold.model.profile import Bounds, Profile
from spanfold.readers.chrome.classes import Classes
from spanfold.readers.chrome.draft import Draft
from spanfold.readers.chrome.events import Events
from spanfold.readers.chrome.pairs import join_pairs, members
from spanfold.readers.chrome.pieces import TraceText
from spanfold.readers.chrome.source import describe_source
from spanfold.readers.chrome.timeline import Timeline
from spanfold.readers.chrome.tracks import Tracks
from spanfold.readers.input import Input


def read_trace(source: Input) -> Profile:
    notices = Notices()
    text = TraceText(source, notices)
    with contextlib.closing(text.pieces()) as pieces:
        events = Events(pieces)
    if not events.count and any(notice.code in ("cut-short", "skipped-event") for notice in notices.all()):
        raise source.error("the file is cut short or damaged before its first whole event; export it again")
    if events.not_events:
        notices.add(
            "not-an-event", "a value among the events is not an object; skipped", count=events.not_events
        )
    described = describe_source(source, text, events)
    tracks = Tracks(events.classes, events.metadata.values(), described.id)
    draft = Draft(events, Classes(events.classes, tracks), notices)
    if described.producer == "kineto":
        draft.check_zero_starts()
    draft.place_in_time(described.base_time_ns or 0)
    draft.check_durations()
    timeline = Timeline(draft, join_pairs(draft))
    described = msgspec.structs.replace(described, warnings=notices.all())
    records = _Records(events, draft.classes, timeline, described)
    trace = Profile(Header((described,), tuple(tracks.all)), records.scan, rows=timeline.count)
    if "spanfold" not in text.metadata:
        return trace
    from spanfold.readers.chrome.restore import restore

    return restore(source, trace, text.metadata["spanfold"])


class _Records:
    def __init__(self, events: Events, classes: Classes, timeline: Timeline, source: Source) -> None:
        self._events, self._timeline, self._source = events, timeline, source
        self._track = classes.track
        self._is_span, self._is_counter = classes.where("kind", "span"), classes.where("kind", "counter")
        self._by_class = {name: pa.array(texts, pa.string()) for name, texts in classes.text.items()}
        self._added_at = {column: np.sort(list(added)) for column, added in timeline.added.items()}

    def scan(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(COMPACT.field, columns))
        for first in range(0, self._timeline.count, BATCH_ROWS):
            rows = slice(first, min(first + BATCH_ROWS, self._timeline.count))
            makers = self._makers(rows)
            made = {name: makers[name]() for name in columns if name in makers}
            yield compact_batch(made, rows.stop - first, schema)

    def _makers(self, rows: slice) -> dict[str, Callable[[], pa.Array | None]]:
        """How to make each column that a trace fills, so that a scan pays only for those it wants."""
        events, timeline, source = self._events, self._timeline, self._source
        count = rows.stop - rows.start
        event, code = timeline.event.view()[rows], timeline.code.view()[rows].astype(np.intp)

        def sparse(name: str, null: int = NULL) -> Ints:
            return timeline.sparse[name].between(rows.start, rows.stop, null)

        def by_class(name: str) -> Callable[[], pa.Array]:
            return lambda: labels(code, self._by_class[name])

        def number(name: str) -> Callable[[], pa.Array]:
            return lambda: nullable(sparse(name))

        return {
            **{name: by_class(name) for name in self._by_class},
            **{
                name: number(name)
                for name in ("launch_id", "bytes", "correlation_id", "flow_id", "origin_id")
            },
            "source_id": lambda: constant(source.id, count),
            "id": lambda: nullable(np.arange(rows.start, rows.stop, dtype=np.int64)),
            "parent_id": lambda: nullable(timeline.parent.view()[rows].astype(np.int64), -1),
            "name": lambda: events.names(event),
            "track_id": lambda: pa.array(self._track[code]),
            "rank": lambda: None if source.rank is None else pa.array(np.full(count, source.rank, np.int32)),
            "step": lambda: nullable(timeline.step.view()[rows].copy()),
            "start_ns": lambda: nullable(timeline.start.view()[rows].copy()),
            "duration_ns": lambda: nullable(timeline.duration.view()[rows].copy()),
            "self_ns": lambda: nullable(timeline.self_time.view()[rows].copy()),
            "calls": lambda: nullable(self._is_span[code].astype(np.int64), 0),
            "shape": lambda: events.texts.labels(sparse("shape", -1)),
            "value": lambda: self._values(event, code),
            "args": lambda: self._with_added("args", rows, events.args(event)),
            "extra": lambda: self._extra(rows, by_class("extra")(), sparse("extra", -1)),
        }

    def _values(self, event: Ints, code: Ints) -> pa.Array | None:
        """The number of each counter that has just one."""
        counters = self._is_counter[code]
        if not counters.any():
            return None
        found = pc.extract_regex(
            self._events.args(event[counters]), r'^\{"(?:[^"\\]|\\.)*":(?P<n>-?\d[^,]*)\}$'
        )
        values = pc.struct_field(found, "n").cast(pa.float64())
        return values.take(nullable(np.where(counters, np.cumsum(counters) - 1, NULL)))

    def _extra(self, rows: slice, shared: pa.DictionaryArray, own: Ints) -> pa.Array:
        if own.max() >= 0:
            texts = self._events.texts.labels(own).cast(pa.string())
            shared = shared.cast(pa.string())
            both = pc.binary_join_element_wise(
                pc.utf8_slice_codeunits(shared, 0, -1), pc.utf8_slice_codeunits(texts, 1), ","
            )
            shared = pc.coalesce(both, texts, shared)
        return self._with_added("extra", rows, shared)

    def _with_added(self, column: str, rows: slice, texts: pa.Array) -> pa.Array:
        low, high = np.searchsorted(self._added_at[column], [rows.start, rows.stop])
        if low == high:
            return texts
        patched: list[Any] = texts.to_pylist()
        for row in self._added_at[column][low:high].tolist():
            merged = members(patched[row - rows.start]) | self._timeline.added[column][row]
            patched[row - rows.start] = msgspec.json.encode(merged).decode()
        return pa.array(patched, pa.string())
