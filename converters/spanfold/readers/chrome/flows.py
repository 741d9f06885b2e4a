"""A trace's flow points: which span each is at, and those that are written as keys of their span."""

from typing import Any

import numpy as np

from spanfold.model.arrays import run_starts
from spanfold.readers.chrome.json.decode import id_number
from spanfold.readers.chrome.trace import matching
from spanfold.timeline import Chunk, Events, EventType


def anchor(events: Events) -> None:
    """Points that are written right after a span, with its track and start, are at that span."""
    if not len(flows := events.rows(lambda each: each.kind == "flow")):
        return
    opens_run = run_starts(flows - np.arange(len(flows)))
    before = flows[opens_run][np.cumsum(opens_run) - 1] - 1
    anchored = (before >= 0) & events.where(lambda each: each.kind == "span")[events.code[before]]
    anchored &= events.start[before] == events.start[flows]
    anchored &= events.tracks(before) == events.tracks(flows)
    events.put("at", flows[anchored], before[anchored])


def add_bound_flows(events: Events) -> None:
    """A span with `bind_id` and `flow_out` or `flow_in` stands for a flow point, which becomes a record."""
    if not len(rows := events.rows(lambda each: each.kind == "span", events.with_extra('[{,]"bind_id":'))):
        return
    extra = events.strings("extra", rows)
    leaves, arrives = (matching(extra, f'[{{,]"flow_{way}":true') for way in ("out", "in"))
    if not (bound := leaves | arrives).any():
        return
    rows, ids = rows[bound], []

    def take_out(members: dict[str, Any]) -> None:
        ids.append(id_number(members.pop("bind_id", None)))
        members.pop("flow_out", None)
        members.pop("flow_in", None)

    events.edit("extra", rows, [take_out] * len(rows))
    start, step, end = (
        events.type_code(EventType("flow", 0, "bind_id", phase=phase, extra='{"bp":"e"}')) for phase in "stf"
    )
    types = np.where(arrives, np.where(leaves, step, end), start)[bound]
    events.add(
        Chunk(types, "flow", events.start[rows], track=events.tracks(rows), flow_id=np.array(ids), at=rows)
    )
