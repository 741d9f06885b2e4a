"""Several profiles as one: a source for each input, on tracks of its own."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import INT64_MAX, integers, is_any, labels
from spanfold.model.columns import COMPACT, compact_batch
from spanfold.model.cuts import shifted
from spanfold.model.header import Header, Source, Track, latest, source_title
from spanfold.model.profile import (
    Bounds,
    Profile,
    coalesced,
    derive,
    inputs_of,
    is_stored,
    known_rows,
    scan,
    schema_of,
)
from spanfold.model.spool import Spool
from spanfold.producers.private import with_metadata
from spanfold.producers.runs import has_counted_ranks
from spanfold.support.scratch import Scratch
from spanfold.support.text import counted, listed

Offsets = Sequence[int] | Mapping[int | str, int]

# A writer or an analysis spends about as long on a batch of ten rows as on one of this many.
_JOINED_ROWS = 1 << 12
# This many profiles are cheaper to hold than to copy.
_HELD = 4
# So are small ones, up to this size in all. Beside its buffers, a batch takes about so much.
_SMALL_BYTES, _BATCH_BYTES = 64 << 20, 64 << 10
# Each profile adds a millisecond to a scan, so this many small ones are copied into one.
_MANY = 64


@dataclass(eq=False)
class _Part:
    """One source of one of the profiles, as it was and as it will be."""

    profile: int
    old: Source
    new: Source


def merge(profiles: Iterable[Profile], *, offsets_ns: Offsets | None = None) -> Profile:
    """One profile with the sources of all: ranks in numeric order, then the others as given.

    Times stay on their own clocks. `offsets_ns` is added to them, to correct skew: one number for each
    profile, or a dict by rank or by source name. Records keep their ids, and tracks get new ones. A source
    that repeats another is left out with a warning. From a generator, all but the first profiles are set
    aside on disk as they come, so any number of them fit in memory.
    """
    members = list(profiles if isinstance(profiles, Sequence) else _spilled(profiles))
    if not members or not all(isinstance(member, Profile) for member in members):
        raise SpanfoldError("merge takes a list of one or more profiles; get them from spanfold.read")
    parts = [_Part(at, each, each) for at, member in enumerate(members) for each in member.header.sources]
    for number, part in enumerate(parts if len(members) > 1 else (), 1):
        part.new = replace(part.new, name=part.new.name or f"{part.new.producer or 'profile'} {number}")
    _count_ranks_on(members, parts)
    for part, offset in zip(parts, _offsets(parts, len(members), offsets_ns), strict=True):
        if abs(offset) + abs(part.old.offset_ns) > INT64_MAX:
            raise _overflow(part.new)
        part.new = replace(
            part.new, offset_ns=part.old.offset_ns + offset, cuts=shifted(part.old.cuts, offset)
        )
    parts = sorted(_distinct(parts), key=lambda part: (part.new.rank is None, part.new.rank))
    if len(members) > 1 and len(clocks := {part.new.clock for part in parts} - {""}) > 1:
        warn(f"the inputs are on different clocks ({listed(sorted(clocks))}); only offsets can line them up")
    merged = _joined(members, parts)
    rows = known_rows(merged)
    if len(members) < _MANY or rows is None or rows > len(members) * _JOINED_ROWS:
        return merged
    return derive(merged, scanner=Spool(scan(merged), schema_of(merged)).scan, rows=rows, counted=True)


def with_sources(profile: Profile, sources: Mapping[str, Source]) -> Profile:
    """Only the sources whose ids are keys of `sources`, each under its new description and id."""
    parts = [_Part(0, each, sources[each.id]) for each in profile.header.sources if each.id in sources]
    return _joined([profile], parts)


def _spilled(profiles: Iterable[Profile]) -> Iterator[Profile]:
    """The same profiles in one scratch file. A stored one stays, as its file can skip what is not wanted."""
    scratch, room = Scratch(), _SMALL_BYTES
    for number, profile in enumerate(profiles):
        if number < _HELD or not isinstance(profile, Profile) or is_stored(profile):
            yield profile
        elif room > 0 and 0 < (known_rows(profile) or 0) <= _JOINED_ROWS:
            batch = pa.concat_batches(list(scan(profile)))
            room -= _BATCH_BYTES + batch.get_total_buffer_size()
            yield _held(profile, batch)
        else:
            spool = Spool(scan(profile), schema_of(profile), scratch)
            yield derive(profile, scanner=spool.scan, rows=spool.rows, counted=True)


def _held(profile: Profile, batch: pa.RecordBatch) -> Profile:
    return derive(profile, scanner=lambda *_: [batch], rows=len(batch), counted=True)


def _count_ranks_on(members: list[Profile], parts: list[_Part]) -> None:
    """Readers that must count ranks start at 0 in each file. Those of a later file follow the earlier's.

    Stored profiles keep theirs, so that runs can be compared, unless one is a copy of a file that is read.
    """
    shifts: dict[str, int] = {}
    following = 0
    for sources in (each.header.sources for each in members if not is_stored(each)):
        ranks = {each.id: each.rank for each in sources if each.rank is not None}
        if has_counted_ranks(sources) and ranks.keys() - shifts.keys():
            shift = max(following - min(ranks.values()), 0)
            shifts |= dict.fromkeys(ranks, shift)
            following = max(ranks.values()) + shift + 1
    for part in parts:
        if part.old.rank is not None and part.old.id in shifts:
            part.new = replace(part.new, rank=part.old.rank + shifts[part.old.id])


def _offsets(parts: list[_Part], profiles: int, offsets: Offsets | None) -> list[int]:
    if offsets is None:
        return [0] * len(parts)
    if not isinstance(offsets, Mapping):
        if len(offsets) != profiles:
            raise SpanfoldError(
                f"{counted(len(offsets), 'offset')} for {counted(profiles, 'profile')}; give one for each"
            )
        return [_whole(offsets[part.profile]) for part in parts]
    keys = [{key for key in (part.new.rank, part.new.name) if key is not None} - {""} for part in parts]
    if unknown := offsets.keys() - set().union(*keys):
        known = listed([repr(key) for each in keys for key in sorted(each, key=str)]) or "neither"
        raise SpanfoldError(
            f"an offset is for {min(map(repr, unknown))}, which is no input's rank or name; they have {known}"
        )
    return [sum(_whole(offsets[key]) for key in each if key in offsets) for each in keys]


def _whole(offset: int) -> int:
    try:
        return operator.index(offset)
    except TypeError:
        raise SpanfoldError(f"the offset {offset!r} is not an integer; give whole nanoseconds") from None


def _overflow(source: Source) -> SpanfoldError:
    return SpanfoldError(f"{source_title(source)}: its offset takes times past 64 bits; give a smaller one")


def _distinct(parts: list[_Part]) -> list[_Part]:
    """Without copies and cuts of another source. Other sources that share an id get a suffix."""
    taken = {part.new.id for part in parts}
    kept: dict[str, list[_Part]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: len(part.new.cuts)):
        twins, name = kept[part.old.id], part.new.name
        if whole := next((twin.new for twin in twins if _holds(twin, part)), None):
            holder = "another input" if whole.name == name else whole.name
            warn(f"{name}: left out, as {holder} has the same records")
            continue
        if twins:
            warn(f"{name}: another input has the same origin, and records that both hold count twice")
            ids = (f"{part.old.id}-{number}" for number in itertools.count(2))
            part.new = replace(part.new, id=next(each for each in ids if each not in taken))
            taken.add(part.new.id)
        twins.append(part)
    return [part for part in parts if part in kept[part.old.id]]


def _holds(whole: _Part, part: _Part) -> bool:
    def reading(source: Source) -> Source:
        if source.producer != "table":  # whose metadata is the hash that tells two parts of a source apart
            source = with_metadata(source, lambda keys, text: None, str)  # outputs keep more or less text
        source = replace(source, id="", name="", serial=0, cuts=(), backlogs=(), warnings=())
        return replace(source, metadata_events=(), metadata_repeats=0)

    cuts = whole.new.cuts
    return part.new.cuts[: len(cuts)] == cuts and reading(whole.new) == reading(part.new)


def _joined(members: list[Profile], parts: list[_Part]) -> Profile:
    tracks_of: dict[tuple[int, str], list[Track]] = defaultdict(list)
    for at, member in enumerate(members):
        for track in member.header.tracks:
            tracks_of[at, track.source_id].append(track)
    tracks: list[Track] = []
    runs: list[_Run] = []
    for at, adjacent in itertools.groupby(parts, lambda part: part.profile):
        mine = list(adjacent)
        old = [(track, part.new.id) for part in mine for track in tracks_of[at, part.old.id]]
        ids: dict[int | None, int] = {track.id: new for new, (track, _) in enumerate(old, len(tracks))}
        tracks += [
            replace(track, id=ids[track.id], parent_id=ids.get(track.parent_id), source_id=source)
            for track, source in old
        ]
        runs.append(_Run(members[at], mine, ids))
    schema = _all_columns(runs)

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema(map(schema.field, columns))
        return coalesced((batch for run in runs for batch in run.scan(wanted, within)), _JOINED_ROWS)

    counts = [known_rows(run.profile) if run.whole else None for run in runs]
    version = latest(*(member.header.format_version for member in members))
    return Profile(
        Header(tuple(part.new for part in parts), tuple(tracks), version),
        scanner,
        schema=schema,
        rows=None if None in counts else sum(filter(None, counts)),
        inputs=frozenset().union(*map(inputs_of, members)),
        stored=all(map(is_stored, members)),
        counted=True,
    )


def _all_columns(runs: list["_Run"]) -> pa.Schema:
    fields: dict[str, pa.Field] = {field.name: field for field in COMPACT}
    for run in runs:
        for field in schema_of(run.profile):
            if (first := fields.setdefault(field.name, field)).type != field.type:
                raise SpanfoldError(
                    f"{run.parts[0].new.name}: its column {field.name!r} is {field.type}, and another "
                    f"input's is {first.type}; give them one type, or rename one"
                )
    return pa.schema(fields.values())


class _Run:
    """Sources of one profile that follow one another in the result."""

    def __init__(self, profile: Profile, parts: list[_Part], track_ids: dict[int | None, int]) -> None:
        self.profile, self.parts = profile, parts
        self.whole = len(parts) == len(profile.header.sources)
        self._tracks = pa.array(list(track_ids), pa.int32()), pa.array(list(track_ids.values()), pa.int32())
        self._ids = {part.old.id: part.new.id for part in parts}
        self._renumbered = any(part.new.rank != part.old.rank for part in parts)
        self._offsets = {part.old.id: part.new.offset_ns - part.old.offset_ns for part in parts}

    def scan(self, wanted: pa.Schema, within: Bounds) -> Iterator[pa.RecordBatch]:
        if "rank" in within:
            low, high = within["rank"]
            if not any(part.new.rank is not None and low <= part.new.rank <= high for part in self.parts):
                return
        present = set(schema_of(self.profile).names)
        columns = [name for name in ("source_id", *wanted.names) if name in present]
        for batch in scan(self.profile, columns, self._before_merging(within)):
            if not self.whole:
                batch = batch.filter(is_any(batch["source_id"], *self._ids))
            if batch.num_rows:
                yield compact_batch(self._moved(batch), batch.num_rows, wanted)

    def _before_merging(self, within: Bounds) -> Bounds:
        bounds = {name: each for name, each in within.items() if name not in ("track_id", "source_id")}
        if "start_ns" in bounds:
            low, high = bounds["start_ns"]
            bounds["start_ns"] = low - max(self._offsets.values()), high - min(self._offsets.values())
        if self._renumbered:
            bounds.pop("rank", None)
        ranks = [part.old.rank for part in self.parts if part.old.rank is not None]
        if not self.whole and len(ranks) == len(self.parts):
            bounds["rank"] = min(ranks), max(ranks)
        return bounds

    def _moved(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        codes, sources = integers(batch["source_id"].indices, -1), batch["source_id"].dictionary.to_pylist()
        if (renamed := [self._ids.get(source, source) for source in sources]) != sources or not self.whole:
            columns["source_id"] = labels(codes, renamed)
        if "rank" in columns and self._renumbered:
            ranks = {part.old.id: part.new.rank for part in self.parts}
            columns["rank"] = pa.array(map(ranks.get, sources), pa.int32()).take(batch["source_id"].indices)
        if "track_id" in columns:
            old, new = self._tracks
            columns["track_id"] = new.take(pc.index_in(batch["track_id"], old))
        if "start_ns" in columns and any(self._offsets.values()):
            offsets = np.array([*(self._offsets.get(source, 0) for source in sources), 0], np.int64)
            try:
                columns["start_ns"] = pc.add_checked(batch["start_ns"], offsets[codes])
            except pa.ArrowInvalid as error:
                raise _overflow(max(self.parts, key=lambda part: abs(part.new.offset_ns)).new) from error
        return columns
