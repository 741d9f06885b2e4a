"""Chrome trace JSON, an event a line.

A drawing of totals also has a first top-level "spanfold" key with the header of what was drawn, and one on
each event with its record, from which `readers.chrome.restore` reads that profile back.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, integers, is_any, joined_bytes, nullable, valid
from spanfold.model.header import Header, header_to_json, source_title
from spanfold.model.profile import Profile, scan
from spanfold.support import workers
from spanfold.support.text import counted, microseconds
from spanfold.writers.flame.drawing import ORIGINAL, Drawing

# Viewers parse `ts` as a float, which is exact to the nanosecond below 10**15. The base is rounded this
# coarsely so that the ranks of one job share it, for tools that ignore it.
_BASE_STEP_NS = 10**14
# Perfetto takes only numbers as flow ids, and a float holds this many bits of one.
_EXACT_BITS = (1 << 53) - 1

_TRACE_DIALECTS = ("object", "array")
_FRACTIONS = pa.array([microseconds(ns)[1:] for ns in range(1000)])
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_COLUMNS = (
    *("kind", "source_id", "phase", "category", "name", "track_id"),
    *("start_ns", "duration_ns", "flow_id", "extra", "args"),
)


def write(profile: Profile, sink: BinaryIO) -> None:
    first, last, records, unjoined = INT64_MAX, 0, 0, 0
    for batch in scan(profile, ["start_ns", "origin_id", "flow_id"]):
        unjoined += int((valid(batch["origin_id"]) & ~valid(batch["flow_id"])).sum())
        first = min(first, int(integers(batch["start_ns"], INT64_MAX).min()))
        last = max(last, int(integers(batch["start_ns"]).max()))
        records += batch.num_rows
    base = 0 if first == INT64_MAX else first // _BASE_STEP_NS * _BASE_STEP_NS
    if last - base > INT64_MAX:
        raise SpanfoldError("the profile's times lie centuries apart; keep one stretch of them with --window")
    layout = _Layout(profile.header, base, isinstance(profile, Drawing))
    columns = list(_COLUMNS)
    members: dict[str, Any] = layout.metadata() | {"traceEvents": []}
    if isinstance(profile, Drawing):
        header = msgspec.Raw(header_to_json(profile.original.header))
        members = {"spanfold": {"records": records, "header": header}} | members
        columns += [ORIGINAL, "value"]
    opening = msgspec.json.format(msgspec.json.encode(members), indent=0)
    sink.write(opening.removesuffix(b"]}"))
    declarations = b"".join(b",\n" + msgspec.json.encode(event) for event in layout.declarations())
    sink.write(declarations[1:])
    skip = 0 if declarations else 1  # every event brings the comma before it
    with contextlib.closing(
        workers.in_threads(layout.events, scan(profile, columns), workers.jobs())
    ) as texts:
        for text in texts:
            sink.write(text[skip:])
            skip = 0
    sink.write(b"\n]}\n")
    if unjoined:
        warn(
            f"Chrome viewers will not draw {counted(unjoined, 'arrow')} with no flow_id; Perfetto output does"
        )


class _Layout:
    """One trace keeps its own pids, tids and metadata. Anything else is numbered by track."""

    def __init__(self, header: Header, base: int, is_drawing: bool) -> None:
        self._header, self._base, self._is_drawing = header, base, is_drawing
        has_ids = any(track.pid or track.tid for track in header.tracks)
        is_trace = len(header.sources) == 1 and (has_ids or header.sources[0].dialect in _TRACE_DIALECTS)
        self._as_written = is_trace and not is_drawing
        self._not_traces = [each.id for each in header.sources if each.dialect not in _TRACE_DIALECTS]
        self._track_ids = pa.array([track.id for track in header.tracks], pa.int32())
        self._numbers = {track.id: number for number, track in enumerate(header.tracks, 1)}
        owners = [
            (track.pid, track.tid)
            if self._as_written
            else (
                str(self._numbers.get(track.id if track.parent_id is None else track.parent_id, 0)),
                str(number),
            )
            for number, track in enumerate(header.tracks, 1)
        ]
        self._owners = pa.array(
            [_member("pid", pid) + _member("tid", tid) for pid, tid in owners], pa.string()
        )

    def metadata(self) -> dict[str, Any]:
        kept = self._header.sources[0].metadata if self._as_written else ""
        return _MEMBERS.decode(kept or "{}") | {"baseTimeNanoseconds": self._base}

    def declarations(self) -> Iterator[dict[str, Any]]:
        if self._as_written:
            source = self._header.sources[0]
            shift = (source.base_time_ns or 0) + source.offset_ns - self._base
            for event in map(_MEMBERS.decode, source.metadata_events):
                if "ts" in event:
                    whole, _, fraction = bytes(event["ts"]).partition(b".")
                    # Many writers give these a time of 0, and Perfetto drops one whose time is negative.
                    ns = max(0, int(whole + fraction.ljust(3, b"0")) + shift)
                    event["ts"] = msgspec.Raw(microseconds(ns))
                yield event
            return
        titles = {source.id: source_title(source) for source in self._header.sources}
        for number, track in enumerate(self._header.tracks, 1):
            level, name, owner = (
                "thread",
                track.name,
                {"pid": self._numbers.get(track.parent_id or 0), "tid": number},
            )
            if track.parent_id is None:
                level, owner = "process", {"pid": number, "tid": 0}
                name = f"{titles.get(track.source_id)}: {name}" if len(titles) > 1 else name
            yield {"ph": "M", "name": f"{level}_name", **owner, "args": {"name": name}}
            yield {"ph": "M", "name": f"{level}_sort_index", **owner, "args": {"sort_index": number}}

    def events(self, batch: pa.RecordBatch) -> memoryview:
        start, duration = integers(batch["start_ns"]), integers(batch["duration_ns"])
        spans, ended = is_any(batch["kind"], "span"), duration != NULL
        is_async = spans & is_any(batch["phase"], "b")
        complete = spans & ended & ~is_async
        opening = _by_label(batch["phase"], lambda phase: ',\n{"ph":' + _quoted(phase)).fill_null(
            ',\n{"ph":null'
        )
        for phase, rows in (("X", complete), ("B", spans & ~ended & ~is_async)):
            opening = pc.if_else(rows, ',\n{"ph":' + _quoted(phase), opening)
        shared = [
            _by_label(batch["category"], lambda text: _member("cat", _quoted(text))),
            _by_label(batch["name"], lambda text: _member("name", _quoted(text))),
            self._owners.take(pc.index_in(batch["track_id"], self._track_ids)),
            *self._binding(batch),
            *self._flow_and_extra(batch),
        ]
        parts = [
            *(opening, *shared),
            *_time("ts", start - self._base, start != NULL),
            *_time("dur", duration, complete),
            *self._args(batch),
            "}",
        ]
        if (closing := is_async & ended).any():
            own = _by_label(batch["extra"], _of_end)  # the later of two keys wins
            time = _time("ts", start + duration - self._base, closing)
            end = _join(',\n{"ph":"e"', *shared, own, *time, "}")
            parts.append(pc.if_else(closing, end, None))
        return joined_bytes(_join(*parts))

    def _args(self, batch: pa.RecordBatch) -> list[pa.Array | str]:
        args = batch["args"]
        if not self._is_drawing:
            return [_where(valid(args), ',"args":'), args]
        value = pc.if_else(pc.is_finite(batch["value"]), batch["value"], None).cast(pa.string())
        series = pc.binary_join_element_wise('{"value":', value, "}", "")
        args = pc.if_else(is_any(batch["kind"], "counter") & ~valid(args), series, args)
        return [_where(valid(args), ',"args":'), args, ',"spanfold":', batch[ORIGINAL]]

    def _binding(self, batch: pa.RecordBatch) -> list[pa.Array | str]:
        """A flow's end is at the span around it. Unless told so, a viewer takes the next span."""
        if not self._not_traces:
            return []
        ends = is_any(batch["phase"], "f") & is_any(batch["source_id"], *self._not_traces)
        return [_where(ends & ~valid(batch["extra"]), ',"bp":"e"')]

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
        flows &= ~is_any(
            extra, *(text for text in extra.dictionary.to_pylist() if "id" in _MEMBERS.decode(text))
        )
        return [members, _where(flows, ',"id":'), pc.if_else(flows, ids, None)]


def _of_end(extra: str) -> str:
    """The members that an end event had apart from its begin's."""
    end = bytes(_MEMBERS.decode(extra).get("end", b"")).decode() if '"end"' in extra else ""
    return "," + end[1:-1] if end.startswith('{"') else ""


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _member(key: str, value: str) -> str:
    return f',"{key}":{value}' if value else ""


def _by_label(column: pa.DictionaryArray, render: Callable[[str], str]) -> pa.Array:
    return pa.array(map(render, column.dictionary.to_pylist()), pa.string()).take(column.indices)


def _where(rows: Mask, text: str) -> pa.Array | str:
    return text if rows.all() else pc.if_else(rows, text, None)


def _time(key: str, ns: Ints, rows: Mask) -> list[pa.Array | str]:
    whole, fraction = (nullable(np.where(rows, part, NULL)) for part in np.divmod(ns, 1000))
    return [_where(rows, f',"{key}":'), whole.cast(pa.string()), _FRACTIONS.take(fraction)]


def _join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "", null_handling="replace")
