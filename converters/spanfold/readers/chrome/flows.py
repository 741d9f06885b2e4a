"""Which span a trace's flow points are at."""

import numpy as np

from spanfold.model.arrays import run_starts
from spanfold.timeline import Events


def anchor(events: Events) -> None:
    """Points that are written right after a span, with its track and start, are at that span."""
    if not len(flows := events.rows(lambda each: each.kind == "flow")):
        return
    opens_run = run_starts(flows - np.arange(len(flows)))
    before = flows[opens_run][np.cumsum(opens_run) - 1] - 1
    anchored = (before >= 0) & events.where(lambda each: each.kind == "span")[events.code[before]]
    anchored &= (events.start[before] == events.start[flows]) & (
        events.tracks(before) == events.tracks(flows)
    )
    events.put("at", flows[anchored], before[anchored])
