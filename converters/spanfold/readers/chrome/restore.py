"""Turns a Chrome trace in which spanfold drew totals back into the profile that was drawn.

Such a trace has a top-level "spanfold" key with the header, and one on each event with the record's place
(`row`) and columns. The times and tracks of the events themselves are only the drawing, and are ignored.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.errors import SpanfoldError
from spanfold.model.columns import BATCH_ROWS, COMPACT, COMPUTED, SCHEMA, VOCABULARY, compact_batch, plain
from spanfold.model.header import Header, Notice, header_from_json, track_columns
from spanfold.model.profile import Profile, scan
from spanfold.model.spool import Spool
from spanfold.readers.chrome.restore_timeline import restore_timeline
from spanfold.readers.events.read_back import read_back
from spanfold.readers.input import Input
from spanfold.support.text import counted
from spanfold.support.viewers import HEADER_KEY, KEY

_ABSENT = msgspec.Raw()
_FROM_EVENT = ("name", "category", "args")
_TYPES = {
    pa.string(): str,
    pa.float64(): float,
    pa.int32(): Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)],
    pa.int64(): Annotated[int, msgspec.Meta(gt=-(2**63), le=2**63 - 1)],
}
_REQUIRED = {"row": _TYPES[pa.int64()], "id": _TYPES[pa.int64()], "kind": str}
_TYPED = [field for field in SCHEMA if field.name not in (*_FROM_EVENT, *COMPUTED, "extra")]
_Record = msgspec.defstruct(
    "_Record",
    [
        *_REQUIRED.items(),
        *((f.name, _TYPES[f.type] | None, None) for f in _TYPED if f.name not in _REQUIRED),  # type: ignore[operator]
        *((name, msgspec.Raw, _ABSENT) for name in ("args", "extra")),
    ],
    gc=False,
)
_EXTRA: Any = msgspec.json.Decoder(msgspec.defstruct("_Extra", [(KEY, _Record)], gc=False), strict=False)
# What the reader says about times concerns the drawing. These concern the file.
_ABOUT_THE_FILE = ("cut-short", "not-an-event")
# Rows are put back in order this many at a time.
_SORTED_ROWS = 2 * BATCH_ROWS
_RECORDS = pa.schema([*COMPACT, ("row", pa.int64())])


class _Description(msgspec.Struct):
    header: msgspec.Raw
    records: int


def restore(source: Input, trace: Profile, metadata: Mapping[str, msgspec.Raw]) -> Profile:
    notices = [notice for notice in trace.header.sources[0].warnings if notice.code in _ABOUT_THE_FILE]
    if KEY not in metadata:
        return restore_timeline(source, trace, bytes(metadata[HEADER_KEY]), notices)
    try:
        described = msgspec.json.decode(metadata[KEY], type=_Description)
    except msgspec.ValidationError as error:
        raise _damaged(source, str(error)) from error
    header = header_from_json(bytes(described.header), source.name)
    if not header.sources:
        raise _damaged(source, "its header names no source")
    buckets: dict[int, Spool] = defaultdict(lambda: Spool(schema=_RECORDS))
    for events in scan(trace, [*_FROM_EVENT, "extra"]):
        batch = _records(source, events, header)
        bucket = batch["row"].to_numpy() // _SORTED_ROWS
        for number in np.unique(bucket).tolist():
            buckets[number].append(batch.filter(bucket == number))
    spool = Spool(batch for number in sorted(buckets) for batch in _in_order(source, buckets.pop(number)))

    if spool.rows != described.records:
        message = f"it was written with {counted(described.records, 'record')}, and has {spool.rows:,}"
        notices.append(Notice("records-missing", message, count=1))
    return read_back(spool.profile(header), header.sources, notices)


def _damaged(source: Input, cause: str, place: str = "") -> SpanfoldError:
    return source.error(
        f'the "{KEY}" key is damaged ({cause}); convert the original profile again, or remove the top-level '
        f'"{KEY}" key to read what is drawn as if it were a timeline',
        place,
    )


def _records(source: Input, events: pa.RecordBatch, header: Header) -> pa.RecordBatch:
    records: list[Any] = []
    try:
        for extra in events["extra"].cast(pa.string()).to_pylist():
            records.append(_EXTRA.decode(extra or "{}").spanfold)
    except msgspec.ValidationError as error:
        name = events["name"][len(records)].as_py() or ""
        raise _damaged(source, str(error), f"event {name[:60]!r}") from error
    made: dict[str, Any] = {name: list(map(attrgetter(name), records)) for name in _Record.__struct_fields__}
    made |= {"name": events["name"], "category": events["category"], "extra": list(map(_text, made["extra"]))}
    drawn = events["args"].to_pylist()
    made["args"] = [_text(raw) if raw else text for raw, text in zip(made["args"], drawn, strict=True)]
    for name, implied in track_columns(header).items():
        stated = zip(made[name], made["track_id"], strict=True)
        made[name] = [implied.get(track) if text is None else text for text, track in stated]
    if not set(made["kind"]) <= set(VOCABULARY["kind"]):
        raise _damaged(source, "an event's `kind` is unknown")
    if not set(made["source_id"]) <= {each.id for each in header.sources}:
        raise _damaged(source, "an event's track or source is not in the header")
    return compact_batch(made, len(records), _RECORDS)


def _text(raw: msgspec.Raw) -> str | None:
    text = bytes(raw).decode()
    return None if text in ("", "null") else text


def _in_order(source: Input, bucket: Spool) -> Iterator[pa.RecordBatch]:
    table = pa.Table.from_batches(map(plain, bucket.scan(_RECORDS.names, {}))).sort_by("row")
    if not np.diff(table["row"].to_numpy()).all():
        raise _damaged(source, "two events have the same `row`")
    for batch in table.to_batches(BATCH_ROWS):
        yield compact_batch(dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows)
