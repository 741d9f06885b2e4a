"""NVTX ranges and marks, and the suffixes that PyTorch's `emit_nvtx` gives their names."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, booleans, integers, valid
from spanfold.readers.binary.sqlite import Database
from spanfold.readers.events.columns import json_members, json_objects, mapped, quoted, with_sound_times
from spanfold.readers.events.steps import mark_steps
from spanfold.readers.nsys.places import ID_BITS, Places
from spanfold.timeline import Chunk, TimelineBuilder

TABLE = "NVTX_EVENTS"

# Each event type has a second number for events that were imported from text.
_PUSHED, _STARTED, _MARKS = (59, 70), (60, 71), (34, 65)
_TIMED = (*_PUSHED, *_STARTED, *_MARKS)
_DOMAIN_CREATED = 75
_NAMING = (33, 39, _DOMAIN_CREATED, 76)
_PAYLOAD = "int64Value|uint64Value|int32Value|uint32Value|doubleValue|floatValue|jsonText"
_BINARY = f"where length(binaryData) > 0 and eventType in {_TIMED}"
_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$"


def add_nvtx(export: Database, places: Places, timeline: TimelineBuilder) -> None:
    created = export.rows(TABLE, "globalTid domainId", "text", f"where eventType = {_DOMAIN_CREATED}")
    domains = {((thread or 0) >> ID_BITS, domain): name for thread, domain, name in created}

    def event_type(thread: int, kind: int, domain: int, is_operator: int) -> int:
        category = domains.get((thread >> ID_BITS, domain)) or ("cpu_op" if is_operator else "nvtx")
        if kind in _MARKS:
            return timeline.event_type("instant", places.thread(thread), category=category, role="annotation")
        role = "operator" if is_operator else "annotation"
        if kind in _STARTED:  # it may end on another thread, and need not nest
            track = places.thread(thread, " ranges")
            return timeline.event_type("span", track, category=category, role=role, relation="overlap")
        return timeline.event_type("span", places.thread(thread), category=category, role=role)

    def text_or_string(text: pa.Array, ids: pa.Array) -> pa.Array:
        return pc.if_else(pc.equal(text, ""), places.strings(ids).cast(pa.string()), text)

    numbers = "start end eventType globalTid domainId textId jsonTextId"
    for rows in export.batches(TABLE, numbers, f"text {_PAYLOAD}"):
        kind = integers(rows["eventType"])
        timed, cause = np.isin(kind, _TIMED), "an event of an unknown type was skipped"
        timeline.notices.add("nsys-nvtx-type", cause, TABLE, int((~timed & ~np.isin(kind, _NAMING)).sum()))
        rows = rows if timed.all() else rows.filter(booleans(timed))
        if not (rows := with_sound_times(rows, timeline.notices, TABLE, open_ended=True)).num_rows:
            continue
        kind, start, end = (integers(rows[name]) for name in ("eventType", "start", "end"))
        is_mark = np.isin(kind, _MARKS)
        cause = "a range has no end; kept as a span of unknown duration"
        timeline.notices.add("begin-without-end", cause, TABLE, int(((end == NULL) & ~is_mark).sum()))
        name, suffixes = _without_suffixes(text_or_string(rows["text"], rows["textId"]))
        is_operator = np.logical_or.reduce([valid(each) for each in suffixes.values()])
        thread, domain = integers(rows["globalTid"], 0), integers(rows["domainId"])
        members = {**suffixes, "payload": text_or_string(rows["int64Value"], rows["jsonTextId"])}
        args = json_objects(json_members({key: _json(each) for key, each in members.items()}))
        types = mapped(event_type, thread, kind, domain, is_operator)
        length = np.where((end == NULL) | is_mark, NULL, end - start)
        timeline.add(Chunk(types, name, places.on_clock(start), length, args=args, shape=suffixes["sizes"]))
    mark_steps(timeline.events, timeline.events.rows(lambda each: each.kind == "span"))
    if "binaryData" in export.tables.get(TABLE, ()) and (binary := export.count(TABLE, _BINARY)):
        timeline.notices.add("nsys-nvtx-payload", "an event's binary payload was left out", TABLE, binary)


def _without_suffixes(text: pa.Array) -> tuple[pa.DictionaryArray, dict[str, pa.Array]]:
    """`aten::mm, seq = 5, op_id = 9` is the name `aten::mm`, with 5 for `seq` and 9 for `op_id`."""
    suffixes = {}
    for key in ("input_op_ids", "sizes", "op_id", "seq"):  # from the last to the first
        parts = pc.split_pattern(text.fill_null(""), f", {key} = ", max_splits=1)
        bounds = integers(parts.offsets)
        suffixes[key] = parts.values.take(pa.array(bounds[1:] - 1, mask=np.diff(bounds) < 2))
        text = parts.values.take(bounds[:-1])
    return text.dictionary_encode(), dict(reversed(suffixes.items()))


def _json(texts: pa.Array) -> pa.Array:
    """Numbers as they are, and other text as strings."""
    if texts.null_count == len(texts):
        return texts
    if pc.all(pc.and_not(pc.ascii_is_decimal(texts), pc.starts_with(texts, "0"))).as_py():
        return texts
    return pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, quoted(texts))
