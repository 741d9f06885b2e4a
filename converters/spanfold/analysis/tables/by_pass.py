"""The forward pass, the backward pass and the optimizer."""

from collections.abc import Iterator

from spanfold.analysis.database import Database
from spanfold.analysis.tables import Finding, Table
from spanfold.analysis.tables.wording import host_shares, listing, outside_operators, rounded
from spanfold.support.figures import amount


def _findings(database: Database) -> Iterator[Finding]:
    """With a device, what matters is whether it waited meanwhile, which the table of idle time says."""
    rows = host_shares(database, "activity is not null and total >= whole / 4 and total > 0")
    for row in rows if rows and len(database.table("pass")) else ():
        share = rounded(row["total"] / row["whole"])
        yield Finding(
            row["total"],
            f"{row['activity'].capitalize()} took {share} of wall time ({amount(row['total'])}).",
        )


def _notes(database: Database) -> Iterator[str]:
    yield "Forward includes whatever is in no other pass. Host time is that in operators and runtime calls."
    yield from outside_operators(database)
    for row in database.table("pass").to_pylist():
        yield from listing(f"The largest modules of {row['name']}:", (row["modules"] or ())[:5])


TABLE = Table(
    "Passes, summed over steps and devices",
    {
        "share": ("share", "share"),
        "device_ns": ("device", "amount"),
        "communication_ns": ("of it comm.", "amount"),
        "host_ns": ("host", "amount"),
        "idle_ns": ("device idle", "amount"),
    },
    "the profile has none of PyTorch's operators, which tell the passes apart; record with "
    "torch.profiler, or under Nsight Systems with torch.autograd.profiler.emit_nvtx()",
    _findings,
    _notes,
    shows_idle=True,
)
