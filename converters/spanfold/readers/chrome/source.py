"""What a trace says about itself outside its events: producer, clock, rank and metadata."""

from decimal import Decimal
from typing import Any

import msgspec

from spanfold.model.arrays import INT64_MAX
from spanfold.model.header import Source
from spanfold.readers.chrome.json.text import YEAR_2001_NS, TraceText
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.input import Input
from spanfold.support.viewers import CUTS_KEY


class _Distributed(msgspec.Struct):
    rank: int


def describe_source(source: Input, text: TraceText, trace: Trace, producer: str) -> Source:
    metadata = dict(text.metadata)
    written = metadata.pop("baseTimeNanoseconds", None)
    base = _base_time(source, written) if written else None
    distributed = _decoded(metadata.get("distributedInfo", b"null"), _Distributed)
    kept = _decoded(metadata.pop(CUTS_KEY, b"null"), Source) or Source()
    starts = trace.events.start
    sampled = int(starts[:: len(starts) // 64 + 1].max(initial=0))
    return Source(
        id=source.source_id,
        producer=producer,
        dialect="array" if text.bare else "object",
        clock="unix" if (base or 0) + sampled >= YEAR_2001_NS else "",
        rank=distributed.rank if distributed and 0 <= distributed.rank < 2**31 else None,
        base_time_ns=base,
        metadata=msgspec.json.format(msgspec.json.encode(metadata), indent=-1).decode() if metadata else "",
        metadata_events=trace.metadata_events.texts(),
        metadata_repeats=trace.metadata_events.repeats,
        cuts=kept.cuts,
        backlogs=kept.backlogs,
    )


def _base_time(source: Input, written: msgspec.Raw) -> int:
    exact = _decoded(written, Decimal)  # a script that saves the trace again may add `.0`
    if exact is None or not exact.is_finite() or exact.copy_abs() >= INT64_MAX or exact != int(exact):
        raise source.error("baseTimeNanoseconds is not a whole number that fits in 64 bits; correct it")
    return int(exact)


def _decoded(text: bytes | msgspec.Raw, shape: type) -> Any:
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except msgspec.ValidationError:
        return None
