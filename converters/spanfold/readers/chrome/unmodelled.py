"""Counts what a trace holds that is not modelled, so that no command passes over it in silence."""

import msgspec
import numpy as np

from spanfold.model.arrays import NULL, valid
from spanfold.readers.chrome.trace import Trace
from spanfold.support.text import counted


def drop_empty_events(trace: Trace) -> None:
    """XLA ends its list with `{}`, to be spared the last comma."""
    events = trace.events
    if not len(rows := events.rows(lambda each: each.phase is None and each.category is None)):
        return
    filled = valid(events.names(rows)) | valid(events.args(rows)) | valid(events.labels("extra", rows))
    events.drop(rows[~filled & (events.start[rows] == NULL) & (events.duration[rows] == NULL)])


def report_unmodelled(trace: Trace) -> None:
    events = trace.events
    rows = events.rows(lambda each: each.kind == "other" and not each.edge and each.phase != "M")
    if len(rows := np.setdiff1d(rows, events.sparse("dropped").rows) if len(rows) else rows):
        phases = sorted(
            {(events.types[code].phase or "none")[:10] for code in np.unique(events.code[rows]).tolist()}
        )
        samples = " (P is a stack sample)" if "P" in phases else ""
        message = (
            f"an event of phase {', '.join(phases[:20])}{samples} is not modelled; kept as an `other` record"
        )
        events.warn(rows, "unknown-phase", message)
    samples_text = bytes(trace.metadata.get("samples", b""))
    if samples_text.startswith(b"[") and (
        count := len(msgspec.json.decode(samples_text, type=list[msgspec.Raw]))
    ):
        events.notices.add(
            "stack-samples", f"it holds {counted(count, 'stack sample')}, which spanfold does not read"
        )
    if len(trace.metadata.get("systemTraceEvents", b"")) > len('""'):
        events.notices.add(
            "system-trace", "it holds a system trace (systemTraceEvents), which spanfold does not read"
        )
