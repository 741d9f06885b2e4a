"""The header as files carry it: bounded in size, and for Parquet and Arrow in the schema."""

import base64
import math

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from spanfold.errors import SpanfoldError
from spanfold.model.columns import SCHEMA, table_schema
from spanfold.model.header import METADATA_KEY, RECORDS_KEY, Header, Source, header_to_json
from spanfold.model.json_text import raw_members
from spanfold.support import limits
from spanfold.support.text import counted

# A header up to this size is written just as it is.
_SMALL_BYTES = limits.MIB


def stored_header(header: Header, format: str, limit: int = limits.HEADER_BYTES) -> bytes:
    """The JSON of `header`, or a refusal if readers of `format` could not open a file with so much."""
    text = header_to_json(header, counted=True)
    if len(text) > _SMALL_BYTES:  # format 1.0 kept every copy of a metadata event
        header = replace(header, sources=tuple(map(_without_repeats, header.sources)))
        text = header_to_json(header, counted=True)
    if len(text) > limit:
        size = math.ceil(len(text) / limits.MIB)
        larger = ", or write .arrow or .spanfold" if limit < limits.HEADER_BYTES else ""
        raise SpanfoldError(
            f"the profile's header takes {size:,} MiB, mostly for {_largest_part(header)}, "
            f"and {format} may have {limit // limits.MIB:,} MiB; keep fewer inputs or tracks{larger}"
        )
    return text


def _without_repeats(source: Source) -> Source:
    """Of metadata events that differ only in their time the last stays, as viewers obey that one."""
    kept: dict[bytes, str] = {}
    for event in dict.fromkeys(reversed(source.metadata_events)):
        kept.setdefault(msgspec.json.encode(raw_members(event) | {"ts": None}), event)
    repeats = source.metadata_repeats + len(source.metadata_events) - len(kept)
    return replace(source, metadata_events=tuple(reversed(kept.values())), metadata_repeats=repeats)


def _largest_part(header: Header) -> str:
    sources = header.sources
    events = [event for source in sources for event in source.metadata_events]
    warnings = [notice for source in sources for notice in source.warnings]
    parts: dict[str, object] = {
        counted(len(header.tracks), "track"): header.tracks,
        counted(len(events), "metadata event"): events,
        counted(len(warnings), "warning"): warnings,
        f"the metadata of {counted(len(sources), 'input')}": [
            replace(source, metadata_events=(), warnings=()) for source in sources
        ],
    }
    return max(parts, key=lambda name: len(msgspec.json.encode(parts[name])))


def stored_schema(columns: pa.Schema, header: bytes, rows: int) -> pa.Schema:
    schema = table_schema(columns)
    return schema.with_metadata({METADATA_KEY: header, RECORDS_KEY: b"%d" % rows, **schema.metadata})


def parquet_metadata(columns: pa.Schema, header: bytes, rows: int) -> dict[bytes, bytes]:
    """A Parquet file's key-value metadata.

    Arrow's schema has all of it again, in base64. So it is there only for a user's column that needs it.
    """
    schema = stored_schema(columns, header, rows)
    if set(schema.types) <= set(SCHEMA.types):
        return dict(schema.metadata)
    return {**schema.metadata, b"ARROW:schema": base64.b64encode(schema.serialize())}
