"""Where the host blocks on a device."""

from collections.abc import Iterator

from spanfold.analysis.database import Database
from spanfold.analysis.tables import Finding, Table
from spanfold.analysis.tables.wording import NOTABLE, devices, short
from spanfold.support.figures import amount, count

# A call matters if it leaves the device idle for this share of the time, or blocks the host for that one.
_IDLE, _BLOCKED = NOTABLE / 2, 0.25


def _findings(database: Database) -> Iterator[Finding]:
    window, noun, _, _ = database.once(devices)
    rows = database.table("sync").to_pylist() if window else []
    # A call with neither a line nor an operator is nothing that its user could look for.
    placed = [row for row in rows if row["name"] != row["longest_call"]]
    notable = [row for row in placed if row["idle_ns"] >= _IDLE * window or row["total"] >= _BLOCKED * window]
    if row := max(notable, key=lambda row: (row["idle_ns"], row["total"]), default=None):
        calls = "once" if row["calls"] == 1 else f"{count(row['calls'])} times"
        text = f"The host waited for the {noun} {calls} in {short(row['name'])}, for {amount(row['total'])}"
        if row["idle_ns"] >= _IDLE * window:
            text += f", which then left the {noun} idle for {amount(row['idle_ns'])}"
        yield Finding(row["idle_ns"], f"{text}.")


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
