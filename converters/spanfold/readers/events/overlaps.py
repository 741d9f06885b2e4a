"""Finds the spans that say again what other spans say."""

import numpy as np

from spanfold.model.arrays import Ints, combined, run_starts
from spanfold.model.nesting import nesting_order, previous_at_least
from spanfold.timeline import Events


def mark_overlap(events: Events, rows: Ints) -> None:
    """These are drawn over a device's work, and are no time of their own."""
    events.retype(rows, role=None, basis="device", relation="overlap")


def twins(events: Events, rows: Ints, others: Ints) -> Ints:
    """Those of `rows` that have the start and the duration of one of `others`."""
    both = np.append(rows, others)
    times = combined(events.start[both], events.duration[both])
    return rows[np.isin(times[: len(rows)], times[len(rows) :])]


def nested(events: Events, rows: Ints, group: Ints) -> tuple[Ints, Ints]:
    """Those of `rows` that lie inside another of their group, and the one around each."""
    order = nesting_order(events.start[rows], events.duration[rows])
    order = order[np.argsort(group[order], kind="stable")]
    rows = rows[order]
    around = previous_at_least(
        events.start[rows] + np.maximum(events.duration[rows], 0), run_starts(group[order])
    )
    return rows[around >= 0], rows[around[around >= 0]]
