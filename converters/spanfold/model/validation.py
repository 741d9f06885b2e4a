"""Checks a profile against schema/README.md."""

import collections
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, integers, is_any, valid
from spanfold.model.columns import COMPUTED, LINKS, MEASURES, VOCABULARY
from spanfold.model.forest import Keys, on_cycles
from spanfold.model.header import MINOR, Header, Notice, Notices, Source, Track, track_columns
from spanfold.model.json_text import raw_members
from spanfold.model.orderly import is_orderly
from spanfold.model.profile import Profile, scan, schema_of

_NEVER_NEGATIVE = ("id", "duration_ns", "self_ns", "cycles", "self_cycles", "calls")
_COLUMNS = (
    *(*VOCABULARY, *LINKS, *_NEVER_NEGATIVE, "start_ns", "start_cycle"),
    *("source_id", "track_id", "process", "thread", "phase", "args", "extra"),
)
_ANY_JSON = msgspec.json.Decoder(msgspec.Raw)
_OWNER = msgspec.json.Decoder(int | str)
_NOT_JSON = (msgspec.DecodeError, RecursionError)
_MICROSECONDS = re.compile(rb"-?\d{1,20}(\.\d{1,3})?")
_SHOWN_CHARACTERS = 40

# A code, the rows that break the rule, and a message in which {column} stands for the first one's value.
Rule = tuple[str, Mask, str]


class InvalidProfileError(SpanfoldError):
    """A stored profile could be read, and breaks the specification."""

    def __init__(self, name: str, found: list[Notice]) -> None:
        super().__init__(f"{name}: {found[0]}; correct the file (`spanfold validate` lists every problem)")
        self.name, self.problems = name, found

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.problems)


def problems(profile: Profile) -> list[Notice]:
    """Each kind of problem in the header and the records, with its count and its first example."""
    found, tracks, first = Notices(), _Tracks(profile.header), 0
    # Damage shows only in the columns that are read.
    for whole in scan(profile, [name for name in schema_of(profile).names if name not in COMPUTED]):
        batch = whole.select(_COLUMNS)
        rules = (*_words(batch, profile.header), *_times(batch), *_json(batch), *tracks.rules(batch))
        for code, rows, message in rules:
            if rows.any():
                row = int(rows.argmax())
                values = {name: _shown(value) for name, value in batch.slice(row, 1).to_pylist()[0].items()}
                found.add(code, message.format_map(values), f"row {first + row + 1:,}", int(rows.sum()))
        first += batch.num_rows
    if not is_orderly(profile):
        _check_links(profile, found)
    return [*header_problems(profile.header), *found.all()]


class Codes(dict[str | None, int]):
    """Numbers texts from 0 as they are met, across batches. Null has a number too."""

    def __missing__(self, text: str | None) -> int:
        self[text] = len(self)
        return self[text]

    def of(self, column: pa.DictionaryArray) -> Ints:
        codes = np.array([self[text] for text in (*column.dictionary.to_pylist(), None)], np.int64)
        return codes[integers(column.indices, -1)]


def _shown(value: object) -> str:
    if isinstance(value, str) and len(value) > _SHOWN_CHARACTERS:
        return f"{value[:_SHOWN_CHARACTERS]!r}..."
    return "null" if value is None else repr(value)


def _words(batch: pa.RecordBatch, header: Header) -> Iterator[Rule]:
    for name in ("kind", "source_id", "id"):
        yield f"no-{name.removesuffix('_id')}", ~valid(batch[name]), f"{name} is null"
    is_known = header.format_version.partition(".")[2] in map(str, range(MINOR + 1))
    for name, words in VOCABULARY.items():
        if name != "role" or is_known:  # a later minor adds roles
            unknown = valid(batch[name]) & ~is_any(batch[name], *words)
            yield f"unknown-{name}", unknown, f"{name} is {{{name}}}, not one of {', '.join(words)}"
    no_phase = is_any(batch["kind"], "flow") & ~is_any(batch["phase"], "s", "t", "f")
    yield "flow-phase", no_phase, "a flow point's phase is {phase}, not one of s, t, f"


def _times(batch: pa.RecordBatch) -> Iterator[Rule]:
    started = valid(batch["start_ns"]) | valid(batch["start_cycle"])
    placed = is_any(batch["kind"], "span", "instant", "counter", "flow")
    yield "no-start", placed & ~started, "a record of kind {kind} has no start_ns or start_cycle"
    yield "total-with-start", is_any(batch["kind"], "total") & started, "a total has a start"
    for name in _NEVER_NEGATIVE:
        code = f"negative-{name.removesuffix('_ns').replace('_', '-')}"
        yield code, integers(batch[name], 0) < 0, f"{name} is {{{name}}}, below zero"
    for start, length, own in MEASURES:
        begin, whole = integers(batch[start], 0), np.maximum(integers(batch[length], 0), 0)
        above = integers(batch[own], 0) > whole
        yield "self-above-duration", above, f"{own} is {{{own}}}, and {length} only {{{length}}}"
        beyond = (begin == NULL) | (begin > INT64_MAX - whole)
        yield "out-of-range", beyond, f"{start} {{{start}}} with {length} {{{length}}} passes 64 bits"


def _json(batch: pa.RecordBatch) -> Iterator[Rule]:
    args = batch["args"].dictionary_encode()
    yield "args-not-json", _refused(args, _ANY_JSON.decode), "args is {args}, which is not JSON"
    extra = _refused(batch["extra"], _object)
    yield "extra-not-json", extra, "extra is {extra}, which is not a JSON object from brace to brace"


def _object(text: str) -> dict[str, msgspec.Raw]:
    if text != text.strip():
        raise msgspec.DecodeError
    return raw_members(text)


def is_object(text: str) -> bool:
    return _decodes(text, raw_members)


def _refused(column: pa.DictionaryArray, decode: Callable[[str], object]) -> Mask:
    texts = column.dictionary.to_pylist()
    try:
        collections.deque(map(decode, texts), 0)
    except _NOT_JSON:
        refused = np.array([*(not _decodes(text, decode) for text in texts), False])
        return refused[integers(column.indices, -1)]
    return np.zeros(len(column), np.bool_)


def _decodes(text: str, decode: Callable[[str], object]) -> bool:
    try:
        decode(text)
    except _NOT_JSON:
        return False
    return True


class _Tracks:
    """Compares rows with the header's sources and tracks. A table with no header has none to compare."""

    def __init__(self, header: Header) -> None:
        self._sources = {source.id for source in header.sources}
        self._codes = Codes()
        tracks = {track.id: None for track in header.tracks if _fits(track.id, 32)}
        self._ids = pa.array(tracks, pa.int32())
        self._expected = {
            name: np.array([*(self._codes[texts[track]] for track in tracks), -1])
            for name, texts in track_columns(header).items()
        }

    def rules(self, batch: pa.RecordBatch) -> Iterator[Rule]:
        if not self._sources:
            return
        unknown = valid(batch["source_id"]) & ~is_any(batch["source_id"], *self._sources)
        yield "dangling-source", unknown, "source_id {source_id} names no source in the header"
        place = integers(pc.index_in(batch["track_id"], self._ids), -1)
        same = {name: self._codes.of(batch[name]) == codes[place] for name, codes in self._expected.items()}
        dangling = valid(batch["track_id"]) & valid(batch["source_id"]) & ~same["source_id"] & ~unknown
        yield "dangling-track", dangling, "track_id {track_id} names no track of its source in the header"
        differs = (valid(batch["process"]) & ~same["process"]) | (valid(batch["thread"]) & ~same["thread"])
        message = "process {process} and thread {thread} are not the header's names for track {track_id}"
        yield "track-names", differs & same["source_id"], message


def _check_links(profile: Profile, found: Notices) -> None:
    """It works in memory."""
    sources = Codes()
    kept: dict[str, list[Ints]] = {name: [] for name in ("source_id", "id", *LINKS)}
    for batch in scan(profile, list(kept)):
        for name, parts in kept.items():
            parts.append(sources.of(batch[name]) if name == "source_id" else integers(batch[name]).copy())
    columns = {name: np.concatenate(kept.pop(name)) for name in list(kept)}

    def note(code: str, rows: Mask, name: str, fault: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            found.add(code, f"{name} {columns[name][row]} {fault}", f"row {row + 1:,}", int(rows.sum()))

    keys = Keys(columns["source_id"], columns["id"])
    note("duplicate-id", keys.repeated() & (columns["id"] != NULL), "id", "is used twice in one source")
    rows = {name: keys.rows_of(columns[name]) for name in LINKS}
    for name, word in LINKS.items():
        dangling = (columns[name] != NULL) & (rows[name] < 0)
        note(f"dangling-{word}", dangling, name, "names no record of its source")
    note("cyclic-parent", on_cycles(rows["parent_id"]), "parent_id", "leads back to the record itself")
    if (launched := rows["launch_id"] >= 0).any():
        cyclic = on_cycles(np.where(launched, rows["launch_id"], rows["parent_id"])) & launched
        note("cyclic-launch", cyclic, "launch_id", "leads back to the record itself")


def header_problems(header: Header) -> list[Notice]:
    """The problems that need no look at the records."""
    found = Notices()
    for noun, members in (("source", header.sources), ("track", header.tracks)):
        for key, count in collections.Counter(member.id for member in members).items():
            if count > 1:
                found.add(f"duplicate-{noun}", f"two {noun}s have the id {key!r}", "header", count - 1)
    for source in header.sources:
        for code, message in _source_faults(source):
            found.add(code, message, f"header, source {source.id!r}")
    sources = {source.id for source in header.sources}
    processes = {(track.source_id, track.id) for track in header.tracks if track.parent_id is None}
    for track in header.tracks:
        for message in _track_faults(track, sources, processes):
            found.add("header-track", message, f"header, track {track.id}")
    return list(found.all())


def _fits(number: int | None, bits: int) -> bool:
    return number is None or -(1 << bits - 1) <= number < 1 << bits - 1


def _source_faults(source: Source) -> Iterator[tuple[str, str]]:
    if source.metadata and not is_object(source.metadata):
        yield "metadata-not-json", f"metadata is {_shown(source.metadata)}, which is not a JSON object"
    for event in dict.fromkeys(source.metadata_events):
        if not _decodes(event, _metadata_event):
            yield "metadata-not-json", f"{_shown(event)} is not a metadata event, with `ts` in plain digits"
    counts = (source.metadata_repeats, *(each.count for each in source.warnings))
    wide = (source.base_time_ns, source.offset_ns, source.serial, *counts)
    if not _fits(source.rank, 32) or not all(_fits(number, 64) for number in wide):
        yield "out-of-range", "a number is too large for its field"
    if source.clock_mhz is not None and not 0 < source.clock_mhz < np.inf:
        yield "out-of-range", f"clockMhz is {source.clock_mhz}, not a positive number"


def _metadata_event(text: str) -> None:
    if not _MICROSECONDS.fullmatch(bytes(raw_members(text).get("ts", b"0"))):
        raise msgspec.DecodeError


def _track_faults(track: Track, sources: set[str], processes: set[tuple[str, int]]) -> Iterator[str]:
    if track.id < 0 or not _fits(track.id, 32):
        yield "its id is negative or passes 32 bits"
    if track.source_id not in sources:
        yield f"sourceId {_shown(track.source_id)} names no source"
    if track.parent_id is not None and (track.source_id, track.parent_id) not in processes:
        yield f"parentId {track.parent_id} names no top-level track of its source"
    for name, text in (("pid", track.pid), ("tid", track.tid)):
        if text and not _decodes(text, _OWNER.decode):
            yield f"{name} is {_shown(text)}, not the JSON of an integer or a string"
