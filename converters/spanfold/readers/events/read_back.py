"""Reads back a timeline that spanfold wrote for a viewer, from its header and its events.

Each event has a JSON object with the columns that the viewer's format has no place for: `{"role":"kernel"}`.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints, Mask, combined, first_rows, integers
from spanfold.model.columns import VOCABULARY, Basis, Relation
from spanfold.model.header import Header, Notice, Source
from spanfold.model.profile import Profile, known_rows, scan
from spanfold.model.tracks import NO_PROCESS
from spanfold.support.viewers import CAPTURED
from spanfold.timeline import Events, EventType, TimelineBuilder

_Int = Annotated[int, msgspec.Meta(gt=-(2**63), le=2**63 - 1)]


class _Values(msgspec.Struct, gc=False):
    role: Any = None
    basis: Basis = "wall"
    relation: Relation = "part"
    step: _Int | None = None
    layer: _Int | None = None
    tokens: _Int | None = None
    bytes: _Int | None = None
    op: str | None = None
    shape: str | None = None
    launch_op: str | None = None
    launch_shape: str | None = None
    extra: str | None = None
    is_async: bool = msgspec.field(default=False, name="async")


_VALUES = msgspec.json.Decoder(_Values)


class OwnColumns:
    """Those objects, for many events. One that is damaged raises `msgspec.DecodeError`."""

    def __init__(self, texts: pa.DictionaryArray) -> None:
        self._all = [*(_VALUES.decode(text or "{}") for text in texts.dictionary.to_pylist()), _Values()]
        self._codes = integers(texts.indices, len(self._all) - 1)
        self.is_async: Mask = np.array([each.is_async for each in self._all])[self._codes]

    def put(self, events: Events, first: int) -> None:
        """Give their other columns to the events from row `first` on."""
        for name in ("step", "layer", "tokens", "bytes", "op", "shape", "launch_op", "launch_shape", "extra"):
            if (values := pa.array([getattr(each, name) for each in self._all])).null_count < len(values):
                events.put(name, np.arange(len(self._codes)) + first, values.take(self._codes))

    def types(self, timeline: TimelineBuilder, codes: Ints, plain: Sequence[EventType]) -> Ints:
        """The type code of each event: that of `plain[code]` with its role, basis and relation."""
        numbers, made = combined(codes, self._codes), []
        for row in first_rows(numbers).tolist():
            own, each = self._all[self._codes[row]], plain[codes[row]]
            role = own.role if own.role in VOCABULARY["role"] else None
            each = each._replace(role=role, basis=own.basis, relation=own.relation)
            made.append(timeline.events.type_code(each._replace(phase="b") if own.is_async else each))
        return np.array(made, np.int32)[numbers]


class _Call(msgspec.Struct):
    name: str | None = None
    shape: str | None = None


class _Extra(msgspec.Struct):
    call: _Call = msgspec.field(default_factory=_Call, name=CAPTURED)


def restore_captured(events: Events) -> None:
    """A Chrome trace that was written as it was read has a replayed kernel's operator only in `extra`."""
    if not len(rows := events.with_extra(rf'"{CAPTURED}":\{{')):
        return
    extra = events.labels("extra", rows)
    calls = [_Call()] * len(extra.dictionary)
    for code, text in enumerate(extra.dictionary.to_pylist()):
        with suppress(msgspec.DecodeError, RecursionError):  # another tool's key of the same name
            calls[code] = msgspec.json.decode(text, type=_Extra).call
    for column, field in (("launch_op", "name"), ("launch_shape", "shape")):
        texts = pa.array([getattr(each, field) for each in calls], pa.string())
        events.put(column, rows, texts.take(extra.indices))


def register_tracks(timeline: TimelineBuilder, header: Header) -> Ints:
    """The builder's number for each of the header's tracks, and then one for events that have none."""
    sources = {source.id: number for number, source in enumerate(header.sources)}
    tracks, numbers = {track.id: track for track in header.tracks}, []
    for track in header.tracks:
        process = track if track.parent_id is None else tracks.get(track.parent_id, track)
        numbers.append(
            timeline.track(
                process.name,
                None if process is track else track.name,
                pid=track.pid,
                tid=track.tid,
                labels=process.labels,
                source=sources.get(track.source_id, 0),
                by_name=track.pid != process.pid,
            )
        )
    return np.array([*numbers, timeline.track(NO_PROCESS, None)])


def read_back(profile: Profile, sources: Sequence[Source], notices: Sequence[Notice]) -> Profile:
    """`profile` with the sources that it was written with. `notices` are about the file that held it."""
    first = msgspec.structs.replace(sources[0], warnings=(*sources[0].warnings, *notices))
    header = msgspec.structs.replace(profile.header, sources=(first, *sources[1:]))
    return Profile(header, partial(scan, profile), rows=known_rows(profile), stored=not notices)
