"""Gives a timeline that spanfold wrote as Chrome JSON its sources, tracks, roles and steps again."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, combined, first_rows, integers, is_any, labels, valid
from spanfold.model.header import Header, Notice, header_from_json
from spanfold.model.profile import Profile, scan
from spanfold.readers.events.read_back import OwnColumns, read_back, register_tracks
from spanfold.readers.input import Input
from spanfold.support.viewers import HEADER_KEY, KEY, LAUNCH_MARK, lane_stride
from spanfold.timeline import Chunk, EventType, TimelineBuilder

_OWN_COLUMNS = rf'"{KEY}":(?P<own>\{{(?:[^{{}}"]|"(?:[^"\\]|\\.)*")*\}})'
_AS_READ = ("name", "start_ns", "duration_ns", "args", "correlation_id", "flow_id", "bytes", "shape", "value")


def restore_timeline(source: Input, trace: Profile, described: bytes, notices: Sequence[Notice]) -> Profile:
    """`trace` is the file as any other is read. Its ids are its row numbers."""
    header, timeline = header_from_json(described, source.name), TimelineBuilder(source.name)
    try:
        tracks = register_tracks(timeline, header)[_places(trace.header, header)]
        operations: dict[Any, int] = {}
        links = [_add(timeline, batch, tracks, operations) for batch in scan(trace)]
    except (msgspec.DecodeError, LookupError) as error:
        raise source.error(
            f'its "{HEADER_KEY}" key does not fit its events ({error}); convert the original profile again, '
            "or remove that key to read it as any other trace"
        ) from error
    timeline.events.put("launch", *np.concatenate([np.empty((2, 0), np.int64), *links], axis=1))
    return read_back(timeline.finish(*header.sources), header.sources, notices)


def _places(read: Header, header: Header) -> Ints:
    """For each track that was read, its place in `header`, or -1."""
    if not header.sources:
        raise LookupError("it names no source")
    places = np.full(len(read.tracks), -1)
    for track in read.tracks:
        if track.tid:
            number = int(track.tid) % lane_stride(len(header.tracks)) if track.tid.isdecimal() else 0
            if not 0 < number <= len(header.tracks):
                raise LookupError(f"it has no thread {track.tid[:40]}")
            places[track.id] = number - 1
    return places


def _add(timeline: TimelineBuilder, batch: pa.RecordBatch, tracks: Ints, operations: dict[Any, int]) -> Ints:
    """Returns the rows of device work, over the rows of the calls that launched it."""
    texts, codes = batch["extra"].dictionary, integers(batch["extra"].indices, -1)
    written = labels(codes, pc.struct_field(pc.extract_regex(texts, _OWN_COLUMNS), "own"))
    rest = pc.replace_substring_regex(texts, f",{_OWN_COLUMNS}|{_OWN_COLUMNS},?", "")
    extra, own = labels(codes, pc.if_else(pc.equal(rest, "{}"), None, rest)), OwnColumns(written)

    described = [batch[name] for name in ("kind", "category", "phase")]
    plain = combined(*(integers(column.indices) for column in described))
    example = first_rows(plain)
    types = [
        EventType(kind, 0, category, phase=phase)
        for kind, category, phase in zip(*(each.take(example).to_pylist() for each in described), strict=True)
    ]
    parent, operation = integers(batch["parent_id"]), np.full(batch.num_rows, NULL)
    keys = zip(*(each.filter(own.is_async).to_pylist() for each in (batch["category"], extra)), strict=True)
    operation[own.is_async] = [operations.setdefault(key, len(operations)) for key in keys]
    first = timeline.add(
        Chunk(
            own.types(timeline, plain, types),
            track=tracks[integers(batch["track_id"])],
            extra=extra,
            operation=operation,
            at=np.where(is_any(batch["kind"], "flow"), parent, NULL),
            **{name: batch[name] for name in _AS_READ},
        )
    )
    own.put(timeline.events, first)
    drawn = is_any(written, LAUNCH_MARK)
    timeline.events.drop(np.flatnonzero(drawn) + first)
    launches = drawn & valid(batch["origin_id"]) & (parent >= 0)
    return np.stack([parent[launches], integers(batch["origin_id"])[launches]])
