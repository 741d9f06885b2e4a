"""Where the host blocks on a device."""

import re
from collections.abc import Iterator

from spanfold.analysis.database import Database, Row
from spanfold.analysis.tables import Finding, Table
from spanfold.analysis.tables.wording import NOTABLE, devices, short
from spanfold.producers.cuda import DEVICE_SYNC
from spanfold.support.figures import amount
from spanfold.support.text import counted

# A call matters if it leaves the device idle for this share of the time, or blocks the host for that one.
_IDLE, _BLOCKED = NOTABLE / 2, 0.25
# A call with neither a line nor an operator is nothing that its user could look for. And a thread that
# launches nothing may be there only to wait.
_CULPRITS = """
select * from by_sync
semi join (from blocking_calls where holds_up_launches) using (name)
where name != longest_call
"""


def _findings(database: Database) -> Iterator[Finding]:
    window, noun, number, _ = database.once(devices)

    def matters(row: Row) -> bool:
        # Whoever synchronises a whole device means to wait.
        by_surprise = row["total"] >= _BLOCKED * window and not re.match(DEVICE_SYNC, row["longest_call"])
        return bool(by_surprise or row["idle_ns"] >= _IDLE * window)

    rows = database.rows(_CULPRITS) if window else []
    if worst := max(filter(matters, rows), key=lambda row: (row["idle_ns"], row["total"]), default=None):
        rows, place = [worst], short(worst["name"])
    else:
        place = counted(len(rows), "place")
    blocked, calls, idle = (sum(row[each] for row in rows) for each in ("total", "calls", "idle_ns"))
    if worst or (rows and idle >= NOTABLE * window):
        text = f"The host was blocked for {amount(blocked)} in {place} ({counted(calls, 'call')}), "
        text += f"and the {noun}{' was' if number == 1 else 's were'} "
        yield Finding(idle, f"{text}then idle for {amount(idle)}{' in all' * (number > 1)}.")


def _notes(database: Database) -> Iterator[str]:
    if not database.rows("select 1 from paths where role = 'function' limit 1"):
        yield "To see the lines of Python, record with torch.profiler.profile(with_stack=True)."


TABLE = Table(
    "Where the host waits for a device",
    {
        "total": ("blocked", "amount"),
        "share": ("share", "share"),
        "calls": ("calls", "count"),
        "idle_ns": ("then idle", "amount"),
        "longest_call": ("in", "text"),
    },
    "the profile has no call that waits for a device; if there is one, record the host's calls too: "
    "ProfilerActivity.CUDA, nsys --trace=cuda or rocprofv3 --hip-trace",
    _findings,
    _notes,
    shows_idle=True,
)
