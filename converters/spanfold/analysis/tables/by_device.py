"""How each device spent its window."""

from collections.abc import Iterator

from spanfold.analysis.database import Database
from spanfold.analysis.tables import Table
from spanfold.support.figures import amount, percent

# Ranks wait for each other inside collectives, so the straggler is the one that computes longest.
_MOST_COMPUTE = """
select arg_max(place, compute_ns) as place, max(compute_ns) / nullif(median(compute_ns), 0) - 1 as excess
from by_device
join places using (source_id, device)
group by run
having count(distinct rank) > 1 and excess >= 0.01
order by excess desc
limit 1
"""
_SHARED = """
select first(device) as device, count(distinct source_id) as processes
from device_work
group by device_id
having processes > 1
order by device_id
"""


def _notes(database: Database) -> Iterator[str]:
    [sums] = database.rows("select sum(before_recording_ns) as early, sum(busy_ns) as busy from by_device")
    if sums["early"] * 100 > sums["busy"]:
        yield f"Of the busy time, {amount(int(sums['early']))} is work launched before the recording began."
    for row in database.rows(_SHARED):
        yield f"{row['device']} is shared by {row['processes']:,} processes, whose work all counts."
    for row in database.rows(_MOST_COMPUTE):
        yield f"Most compute: {row['place']}, {percent(row['excess'])} over the median device."


TABLE = Table(
    "Devices, over their work and the steps that launched it",
    {
        "rank": ("rank", "place"),
        "window_ns": ("window", "amount"),
        "busy_ns": ("busy", "part"),
        "idle_ns": ("idle", "part"),
        "compute_ns": ("compute", "part"),
        "exposed_communication_ns": ("exposed comm.", "part"),
    },
    "the profile has no device work; record the device too, as with ProfilerActivity.CUDA",
    notes=_notes,
    shows_idle=True,
    bar="busy_ns",
)
