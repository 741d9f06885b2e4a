"""From a trace's text to its profile."""

import contextlib
from collections.abc import Mapping

from msgspec import Raw

from spanfold.model.header import Notices, Source
from spanfold.model.profile import Profile
from spanfold.readers.chrome import clean_times, dialects, flows, unmodelled
from spanfold.readers.chrome.json.text import TraceText
from spanfold.readers.chrome.source import describe_source
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.events.device_like import report_device_like
from spanfold.readers.events.read_back import restore_captured
from spanfold.readers.input import Input
from spanfold.support.viewers import HEADER_KEY, KEY
from spanfold.timeline import TimelineBuilder


def read_trace(source: Input, dialect_name: str | None = None) -> Profile:
    timeline, described, metadata = load_trace(source, dialect_name)
    profile = timeline.finish(described)
    if not is_own(metadata):
        return profile
    from spanfold.readers.chrome.restore import restore

    return restore(source, profile, metadata)


def is_own(metadata: Mapping[str, object]) -> bool:
    return KEY in metadata or HEADER_KEY in metadata


def load_trace(source: Input, dialect_name: str | None) -> tuple[TimelineBuilder, Source, dict[str, Raw]]:
    """The events, ready to be finished, and what the trace says beside them."""
    notices = Notices()
    text, timeline = TraceText(source, notices), TimelineBuilder(source.name, notices)
    trace = Trace(timeline)
    with contextlib.closing(text.pieces()) as pieces:
        for piece in pieces:
            trace.add(piece)
    trace.metadata = text.metadata
    for event in trace.metadata_events.starts:
        trace.tracks.declare(event)
    if not trace.events.count and any(each.code in ("cut-short", "skipped-event") for each in notices.all()):
        raise source.error("the file is cut short or damaged before its first whole event; export it again")
    notices.add("not-an-event", "a value among the events is not an object; skipped", count=trace.not_events)

    dialect = dialects.choose(trace, dialect_name)
    described = describe_source(source, text, trace, dialect.producer)
    unmodelled.drop_empty_events(trace)
    unmodelled.report_unmodelled(trace)
    if dialect.zero_is_no_time:
        clean_times.check_zero_starts(trace)
    clean_times.place_in_time(trace, described.base_time_ns or 0)
    clean_times.check_durations(trace)
    trace.number_operations()
    flows.anchor(trace.events)
    flows.add_bound_flows(trace.events)
    dialect.interpret(trace)
    if dialect.interpret is dialects.kineto.interpret and not is_own(text.metadata):
        report_device_like(trace.events, list(trace.tracks.names()))
    restore_captured(trace.events)
    trace.tracks.register(timeline)
    return timeline, described, text.metadata
