"""Which of a program's ranges are its steps, and their numbers."""

import numpy as np

from spanfold.model.arrays import NULL, Ints, combined, run_starts
from spanfold.producers.steps import NUMBERED_STEP, SERVER_STEP
from spanfold.readers.events.columns import whole_numbers
from spanfold.readers.events.overlaps import nested
from spanfold.timeline import Events


def mark_steps(events: Events, ranges: Ints) -> None:
    """Ranges named like steps are steps, but for those inside another: `iter 0` in `step 3` is no step 0."""
    steps = _mark_outermost(events, events.named(NUMBERED_STEP, ranges))
    events.put("step", steps, whole_numbers(events.strings("name", steps), NUMBERED_STEP))
    count_on(events, steps)
    mark_server_steps(events, ranges)


def mark_server_steps(events: Events, ranges: Ints) -> None:
    """Where there are no other steps, vLLM's and SGLang's annotations are. SGLang may have both at once."""
    if not any(each.role == "step" for each in events.types):
        _mark_outermost(events, events.named(SERVER_STEP, ranges))


def _mark_outermost(events: Events, rows: Ints) -> Ints:
    steps = np.setdiff1d(rows, nested(events, rows, events.tracks(rows))[0])
    events.retype(steps, role="step")
    return steps


def count_on(events: Events, steps: Ints) -> None:
    """Spans that share a number are one step, so a count that starts again in each epoch is carried on.

    A thread's steps 8, 9, 0 ... 9, 0 become 8, 9, 10 ... 19, 20.
    """
    steps = steps[events.sparse("step").at(steps) != NULL]
    steps = steps[np.lexsort((events.start[steps], events.tracks(steps)))]
    track, number = events.tracks(steps), events.sparse("step").at(steps)
    restarts = np.cumsum(np.diff(number, prepend=number[:1]) < 0)
    epoch: Ints = restarts - np.maximum.accumulate(restarts * run_starts(track))
    if np.array_equal(combined(track, number), combined(track, number, epoch)):
        return
    events.put("step", steps, number + epoch * (np.ptp(number) + 1))
    events.warn(
        steps[epoch > 0],
        "step-number-repeated",
        "step numbers start again, as in a new epoch; counted on from the highest",
    )
