"""Time that the gate's medians do not show, and that its verdict must not pass over in silence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from spanfold.analysis.database import Database, Row
from spanfold.analysis.diff.outcome import SLOWER, Case, Key
from spanfold.analysis.tables.wording import NOTABLE
from spanfold.producers.steps import LOOP_PRODUCERS
from spanfold.support.figures import amount, percent

# Means, as a loader's workers may hold up only every few steps. `but_longest` leaves the longest pause out.
_PAUSES = """
select
    avg(pause_ns) as pause, median(elapsed_ns) as step,
    coalesce((sum(pause_ns) - max(pause_ns)) / nullif(count(*) - 1, 0), pause) as but_longest
from between_steps
semi join (from sources where list_contains($producers, producer)) using (source_id)
"""
_OUTSIDE_STEPS = """
select sum(duration_ns) filter (step is null) / sum(duration_ns) as share
from device_work
semi join (from steps where device_id is not null) using (source_id)
where launch_id is not null
"""


def pauses(base: Database, new: Database, limit: float) -> Iterator[str]:
    """That may be a slower loader or scheduler, or a server with fewer requests."""
    [old], [now] = (side.rows(_PAUSES, producers=list(LOOP_PRODUCERS)) for side in (base, new))
    if not (old["step"] and now["step"]):
        return
    # A shorter step may only wait longer for its data.
    growth = now["but_longest"] - old["pause"] - max(old["step"] - now["step"], 0)
    if growth > limit * (old["step"] + old["pause"]):
        yield (
            f"the time between steps grew from {amount(old['pause'])} to {amount(now['pause'])}; "
            "to judge that too, mark the steps with --step-start"
        )


def slowest_sample(
    cases: Sequence[Case], old: Mapping[Key, Row], now: Mapping[Key, Row], limit: float
) -> Iterator[str]:
    """It may be a warm-up, or else the one step that saves a checkpoint."""
    if any(each.failed or each.word == SLOWER for each in cases):
        return
    for case in (each for each in cases if each.unit == "ns" and not each.note):
        before, after = (side[case.name, case.measure, case.unit, case.per] for side in (old, now))
        by_slowest = (after["slowest"] - before["slowest"]) / after["samples"]
        if min(by_slowest, after["plain_mean"] - before["plain_mean"]) > limit * before["plain_mean"]:
            title, times = replace(case, statistic="median").title, (before["slowest"], after["slowest"])
            yield f"the longest {title}, which grew from {' to '.join(map(amount, times))}"
            return


def work_in_no_step(new: Database) -> Iterator[str]:
    if (share := new.rows(_OUTSIDE_STEPS)[0]["share"] or 0) > NOTABLE:
        yield f"{percent(share)} of the new profile's device work, which is in no step"
