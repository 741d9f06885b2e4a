"""Launches and steps for records that keep their own ids and order, as a `Builder`'s do. In memory."""

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import INT64_MAX, NULL, Rows, integers, is_any, nullable
from spanfold.model.devices import device_work
from spanfold.model.forest import Keys, nearest
from spanfold.model.nesting import nesting_order
from spanfold.timeline import links
from spanfold.timeline.sparse import Sparse
from spanfold.timeline.steps import Lookups, Steps


def linked(rows: Rows) -> dict[str, pa.Array]:
    """The columns that follow from one source's records, which have parents first. What they say stands."""
    ids, start, duration, step = (integers(rows[name]) for name in ("id", "start_ns", "duration_ns", "step"))
    keys, is_span = Keys(np.zeros_like(ids), ids), is_any(rows["kind"], "span")
    end = np.where(duration == NULL, INT64_MAX, start + duration)
    timed = keys.order[start[keys.order] != NULL]
    timed = timed[nesting_order(start[timed], np.where(is_span, end - start, 0)[timed])]

    is_call, drawn = links.sides(rows)
    correlation = Sparse.of(integers(rows["correlation_id"])[timed])
    asked = timed[correlation.rows]
    found = links.by_correlation(correlation, is_call[asked], drawn[asked], np.array([0, len(timed)]))
    launch = keys.rows_of(integers(rows["launch_id"]))
    found = found[launch[timed[found.rows]] < 0]
    launch[timed[found.rows]] = timed[found.values]

    track, marks = integers(rows["track_id"], -1), timed[(is_span & is_any(rows["role"], "step"))[timed]]
    steps, step = Steps(step[marks], start[marks], end[marks], track[marks]), step.copy()
    step[marks] = steps.numbers
    parent, timeless = keys.rows_of(integers(rows["parent_id"])), drawn | is_any(rows["role"], "recording")
    ask = Lookups(start.take, track.take, launch.take, timeless.take, step.take)
    found_steps = steps.of(np.arange(len(ids)), np.where(is_any(rows["kind"], "flow"), parent, -1), ask)

    operator, work = np.full(len(ids), -1), np.flatnonzero(device_work(rows) & (launch >= 0))
    operator[work] = nearest(parent, is_any(rows["role"], "operator"))[launch[work]]
    return {
        "launch_id": nullable(np.append(ids, NULL)[launch]),
        "step": nullable(np.where(step == NULL, found_steps, step)),
        "launch_op": rows["name"].take(nullable(operator, -1)),
        "launch_shape": rows["shape"].take(nullable(operator, -1)),
    }
