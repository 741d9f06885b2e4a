"""A finished timeline's records, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, integers, labels, nullable
from spanfold.model.columns import COMPACT, compact_batch
from spanfold.model.header import Header, track_columns
from spanfold.model.profile import Bounds
from spanfold.timeline.chunk import NUMBERS, TEXTS
from spanfold.timeline.events import Events
from spanfold.timeline.ordered import Ordered

_ONE_NUMBER = r'^\{"(?:[^"\\]|\\.)*":(?P<n>-?\d[^,]*)\}$'


class Records:
    def __init__(self, events: Events, ordered: Ordered, header: Header) -> None:
        self._events, self._ordered, self._sources = events, ordered, header.sources
        types, names = ordered.types, track_columns(header)
        self._is_span, self._is_counter = types.where("kind", "span"), types.where("kind", "counter")
        self._by_type = {name: types[name] for name in types.TEXTS}
        for name in ("process", "thread"):
            texts = pa.array(map(names[name].get, types.track.tolist()), pa.string())
            self._by_type[name] = texts.dictionary_encode()

    def scan(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(COMPACT.field, columns))
        for rows in self._ordered.batches():
            makers = self._makers(rows)
            made = {name: makers[name]() for name in columns if name in makers}
            yield compact_batch(made, rows.stop - rows.start, schema)

    def _makers(self, rows: slice) -> dict[str, Callable[[], pa.Array | None]]:
        """How to make each column that a timeline fills, so that a scan pays only for those it wants."""
        events, ordered = self._events, self._ordered
        sizes = np.diff(ordered.firsts.clip(rows.start, rows.stop))
        present = np.flatnonzero(sizes)
        sources = [self._sources[number] for number in present.tolist()]
        source = np.repeat(np.arange(len(present), dtype=np.int32), sizes[present])
        first = np.repeat(ordered.firsts[present], sizes[present])

        @cache
        def dense(name: str) -> Ints:
            return ordered.dense[name].view()[rows].astype(np.int64)

        @cache
        def used_types() -> tuple[Ints, pa.Array]:
            present = np.bincount(dense("code")) > 0
            among_used = (np.cumsum(present, dtype=np.int32) - 1)[dense("code")]
            return np.flatnonzero(present), nullable(among_used, -1)

        def by_type(name: str) -> pa.Array:
            column, (used, among_used) = self._by_type[name], used_types()
            return labels(integers(column.indices.take(used), -1), column.dictionary).take(among_used)

        def number(name: str) -> pa.Array | None:
            return nullable(ordered.sparse[name].between(rows)) if len(ordered.sparse[name]) else None

        def text(name: str) -> pa.Array | None:
            column = ordered.sparse[name]
            return events.texts.labels(column.between(rows, -1)) if len(column) else None

        def ids(linked: Ints) -> pa.Array:
            return nullable(np.where(linked < first, NULL, linked - first))

        return {
            **{name: partial(by_type, name) for name in self._by_type},
            **{name: partial(number, name) for name in NUMBERS},
            **{name: partial(text, name) for name in TEXTS},
            "source_id": lambda: pa.DictionaryArray.from_arrays(source, [each.id for each in sources]),
            "id": lambda: nullable(np.arange(rows.start, rows.stop, dtype=np.int64) - first),
            "parent_id": lambda: ids(dense("parent")),
            "launch_id": lambda: ids(ordered.sparse["launch_id"].between(rows)),
            "origin_id": lambda: ids(ordered.sparse["origin_id"].between(rows)),
            "name": lambda: events.names(dense("event")),
            "track_id": lambda: nullable(ordered.types.track[dense("code")], -1),
            "rank": lambda: pa.array([each.rank for each in sources], pa.int32()).take(source),
            "step": lambda: nullable(dense("step")),
            "start_ns": lambda: nullable(dense("start")),
            "duration_ns": lambda: nullable(dense("duration")),
            "self_ns": lambda: nullable(dense("self")),
            "calls": lambda: nullable(
                np.where(self._is_span[dense("code")], 1, ordered.sparse["calls"].between(rows))
            ),
            "value": lambda: self._values(rows, dense("event"), dense("code")),
            "args": lambda: events.args(dense("event")),
            "extra": lambda: _joined(by_type("extra"), text("extra")),
        }

    def _values(self, rows: slice, event: Ints, code: Ints) -> pa.Array | None:
        """The number of each counter that was given one, or has just one in its args."""
        counters = self._is_counter[code]
        if not counters.any():
            return None
        found = pc.extract_regex(self._events.args(event[counters]), _ONE_NUMBER)
        values = pc.struct_field(found, "n").cast(pa.float64())
        # A double's bits are stored, and those of -0.0 would read as null.
        given = nullable(self._ordered.sparse["value"].between(rows, -1), -1).view(pa.float64())
        return pc.coalesce(given, values.take(nullable(np.where(counters, np.cumsum(counters) - 1, NULL))))


def _joined(shared: pa.DictionaryArray, own: pa.DictionaryArray | None) -> pa.Array:
    """Two JSON objects as one."""
    if own is None or own.null_count == len(own):
        return shared
    shared, own = shared.cast(pa.string()), own.cast(pa.string())
    own = pc.if_else(pc.equal(own, "{}"), None, own)
    both = pc.binary_join_element_wise(
        pc.utf8_slice_codeunits(shared, 0, -1), pc.utf8_slice_codeunits(own, 1), ","
    )
    return pc.coalesce(both, own, shared)
