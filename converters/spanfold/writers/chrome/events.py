"""Encodes a batch of records as events, each after a comma and a new line."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, integers, is_any, joined_bytes, labels, nullable, valid
from spanfold.model.header import Header, Source
from spanfold.model.json_text import raw_members
from spanfold.readers.events.columns import joined, quoted
from spanfold.support.text import microseconds
from spanfold.support.viewers import KEY, LAUNCH_MARK
from spanfold.writers import wire
from spanfold.writers.chrome.threads import Placed
from spanfold.writers.flame.drawing import ORIGINAL
from spanfold.writers.slices.arrows import Arrows
from spanfold.writers.slices.details import details_of, is_async, is_drawn, marks, with_details

COLUMNS = (
    *("kind", "source_id", "phase", "category", "name", "track_id"),
    *("start_ns", "duration_ns", "flow_id", "origin_id", "extra", "args"),
)
# Perfetto takes only numbers as flow ids, and a float holds this many bits of one.
_EXACT_BITS = (1 << 53) - 1
_FRACTIONS = pa.array([microseconds(ns)[1:] for ns in range(1000)])
_LAUNCH_POINTS = pa.array(
    f',\n{{"ph":{phase},"cat":"launch","name":"launch","{KEY}":{LAUNCH_MARK},"id":'
    for phase in ('"s"', '"f","bp":"e"')
)


def is_chrome_trace(source: Source) -> bool:
    return source.dialect.partition(",")[0] in ("object", "array")


class Encoder:
    def __init__(self, header: Header, base: int, launches: Arrows, as_read: bool) -> None:
        self._header, self._base, self._launches, self._as_read = header, base, launches, as_read
        self._not_traces = [source.id for source in header.sources if not is_chrome_trace(source)]

    def encode(self, placed: Placed) -> memoryview:
        batch = placed.batch
        start, duration = integers(batch["start_ns"]), integers(batch["duration_ns"])
        phase, (args, own) = _phases(batch), self._args_and_own_key(batch)
        shared = [
            _member(',"cat":', batch["category"]),
            _member(',"name":', batch["name"]),
            placed.owner,
            *self._what_viewers_need(batch, phase),
            *self._flow_and_extra(batch),
        ]
        parts = [
            _member(',\n{"ph":', phase).fill_null(',\n{"ph":null'),
            *shared,
            *_time("ts", start - self._base, start != NULL),
            *_time("dur", duration, is_any(batch["kind"], "span") & is_any(phase, "X")),
            *(*_optional("args", args), *_optional(KEY, own)),
            "}",
        ]
        if (closing := is_async(batch) & (duration != NULL)).any():
            differing = _by_label(batch["extra"], _of_end)  # the later of two keys wins
            time = _time("ts", start + duration - self._base, closing)
            end = _join(',\n{"ph":"e"', *shared, differing, *time, *_optional(KEY, own), "}")
            parts.append(pc.if_else(closing, end, None))
        return joined_bytes(_join(*parts, *self._launch_points(placed, start)))

    def _args_and_own_key(self, batch: pa.RecordBatch) -> tuple[pa.Array, pa.Array]:
        if self._as_read:
            return batch["args"], pa.nulls(batch.num_rows, pa.string())
        details = details_of(batch)
        args = with_details(batch, details)
        if is_drawn(batch):
            own = batch[ORIGINAL]
        else:
            own = marks(batch, details).cast(pa.string())
            own = pc.if_else(pc.equal(own, "{}"), None, own)
        if (single := is_any(batch["kind"], "counter") & ~valid(args)).any():
            value = pc.if_else(pc.is_finite(batch["value"]), batch["value"], None).cast(pa.string())
            args = pc.if_else(single, joined('{"value":', value, "}"), args)
        return args, own

    def _what_viewers_need(self, batch: pa.RecordBatch, phase: pa.Array) -> list[pa.Array | str]:
        """Unless told otherwise, they end a flow at the next span, and drop an async span with no id."""
        if not self._not_traces:
            return []
        bare = is_any(batch["source_id"], *self._not_traces) & ~valid(batch["extra"])
        parts = [_where(bare & is_any(phase, "f"), ',"bp":"e"')]
        if (rows := bare & is_async(batch)).any():
            parts.append(pc.if_else(rows, joined(',"id2":{"local":"', batch["id"], '"}'), None))
        return parts

    def _launch_points(self, placed: Placed, start: Ints) -> list[pa.Array]:
        """Each point comes directly after its span, which tells a reader which span is meant."""
        if not len((ends := self._launches.of(placed.batch)).row):
            return []
        timed = start[ends.row] != NULL
        points = _join(
            _LAUNCH_POINTS.take(ends.is_head.astype(np.int8)),
            nullable(ends.arrow // 2).cast(pa.string()),
            placed.owner.take(ends.row),
            *_time("ts", start[ends.row] - self._base, timed),
            "}",
        )
        return [wire.gather(points, ends.row, len(start)).view(pa.string())]

    def _flow_and_extra(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """The unmodelled keys, and the flow id unless they hold it as written."""
        extra, flows = batch["extra"], valid(batch["flow_id"])
        members = _by_label(extra, lambda text: "," + text[1:-1] if text[1:-1].strip() else "")
        if not flows.any():
            return [members]
        ids = batch["flow_id"].cast(pa.string())
        if len(self._header.sources) > 1:  # ids are made unique, and the later of two keys wins
            sources = pa.array([source.id for source in self._header.sources])
            place = integers(pc.index_in(batch["source_id"].cast(pa.string()), sources), 0)
            unique = (integers(batch["flow_id"], 0) * len(sources) + place) & _EXACT_BITS
            ids = nullable(np.where(flows, unique, NULL)).cast(pa.string())
            return [members, _where(flows, ',"id":'), ids]
        flows &= ~is_any(extra, *(text for text in extra.dictionary.to_pylist() if "id" in raw_members(text)))
        return [members, _where(flows, ',"id":'), pc.if_else(flows, ids, None)]


def _phases(batch: pa.RecordBatch) -> pa.DictionaryArray:
    """The phase that draws each row's kind: the row's own, where that is one that does."""
    kind, written = batch["kind"], batch["phase"]
    is_span, is_flow = is_any(kind, "span"), is_any(kind, "flow") & ~is_any(written, "s", "t", "f")
    drawn = {
        "b": is_async(batch),
        "X": is_span & valid(batch["duration_ns"]),
        "B": is_span,
        "i": is_any(kind, "instant") & ~is_any(written, "I", "n", "R"),
        "C": is_any(kind, "counter"),
        "f": is_flow & valid(batch["origin_id"]),
        "s": is_flow,
    }
    others = integers(written.indices, -1)
    codes = np.select(list(drawn.values()), range(len(drawn)), np.where(others < 0, -1, others + len(drawn)))
    return labels(codes, [*drawn, *written.dictionary.to_pylist()])


def _of_end(extra: str) -> str:
    """The members that an end event had apart from its begin's."""
    end = bytes(raw_members(extra).get("end", b"")).decode() if '"end"' in extra else ""
    return "," + end[1:-1] if end.startswith('{"') else ""


def _member(key: str, column: pa.DictionaryArray) -> pa.Array:
    return joined(key, quoted(column.dictionary)).take(column.indices)


def _by_label(column: pa.DictionaryArray, render: Callable[[str], str]) -> pa.Array:
    return pa.array(map(render, column.dictionary.to_pylist()), pa.string()).take(column.indices)


def _where(rows: Mask, text: str) -> pa.Array | str:
    return text if rows.all() else pc.if_else(rows, text, None)


def _optional(key: str, values: pa.Array) -> list[pa.Array | str]:
    return [_where(valid(values), f',"{key}":'), values] if values.null_count < len(values) else []


def _time(key: str, ns: Ints, rows: Mask) -> list[pa.Array | str]:
    whole, fraction = (nullable(np.where(rows, part, NULL)) for part in np.divmod(ns, 1000))
    return [_where(rows, f',"{key}":'), whole.cast(pa.string()), _FRACTIONS.take(fraction)]


def _join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "", null_handling="replace")
