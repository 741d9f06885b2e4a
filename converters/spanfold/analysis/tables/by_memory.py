"""Each device's peak of memory, and the operators that held it."""

from collections.abc import Iterator

import pyarrow as pa

from spanfold.analysis.database import Database
from spanfold.analysis.tables import Table
from spanfold.errors import SpanfoldError, warn
from spanfold.support.figures import amount, size

_PEAKS_NOTED = 8
_FAULTS = "select count(*) - count(allocated) as left_out, bool_or(is_garbled) as is_garbled from allocations"


def _holders(database: Database) -> pa.Table:
    [faults] = database.rows(_FAULTS)
    if faults["is_garbled"]:
        raise SpanfoldError("the 'Bytes' of some memory events are not a number; record again")
    if faults["left_out"]:
        warn(f"left out {faults['left_out']:,} memory events that have no 'Total Allocated' of 0 or more")
    for row in database.rows("select device from by_memory where lost_releases"):
        warn(
            f"{row['device']}: some releases of memory were not recorded, so what held the peak is not known"
        )
    return database.query("select * exclude (lost_releases) from by_memory")


def _notes(database: Database) -> Iterator[str]:
    peaks = {(row["source_id"], row["device"]): row for row in database.table("memory").to_pylist()}
    ranked = len({row["rank"] for row in peaks.values()}) > 1
    for row in list(peaks.values())[:_PEAKS_NOTED]:
        device = f"Rank {row['rank']}, {row['device']}" if ranked else row["device"]
        step = "" if row["step"] is None else f" in step {row['step']},"
        reserved = f" It reserved up to {size(row['reserved'])}." if row["reserved"] else ""
        when = f"{amount(row['peak_after_ns'])} into the recording"
        yield f"{device} peaked at {size(row['peak'])} allocated,{step} {when}.{reserved}"
    if len(peaks) > _PEAKS_NOTED:
        yield f"--format csv has the peaks of {len(peaks) - _PEAKS_NOTED:,} more."


TABLE = Table(
    "Memory held at each device's peak, by the operator that allocated it",
    {
        "rank": ("rank", "place"),
        "device": ("device", "place"),
        "total": ("held", "size"),
        "share": ("share", "share"),
        "calls": ("blocks", "count"),
    },
    "the profile has no memory events; record them with torch.profiler.profile(profile_memory=True)",
    notes=_notes,
    make=_holders,
)
