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
    if len(rows) and len(rows := np.setdiff1d(rows, events.sparse("dropped").rows)):
        phases = sorted({(events.types[code].phase or "none")[:10] for code in np.unique(events.code[rows])})
        listed = ", ".join(phases[:20]) + (" (P is a stack sample)" if "P" in phases else "")
        message = f"an event of phase {listed} is not modelled; kept as an `other` record"
        events.warn(rows, "unknown-phase", message)

    def report(code: str, what: str) -> None:
        events.notices.add(code, f"it holds {what}, which spanfold does not read")

    samples = bytes(trace.metadata.get("samples", b""))
    if samples.startswith(b"[") and (count := len(msgspec.json.decode(samples, type=list[msgspec.Raw]))):
        report("stack-samples", counted(count, "stack sample"))
    if len(trace.metadata.get("systemTraceEvents", b"")) > len('""'):
        report("system-trace", "a system trace (systemTraceEvents)")
