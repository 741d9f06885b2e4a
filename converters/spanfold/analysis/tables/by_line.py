"""Time by the line of Python that caused it."""

from collections.abc import Iterator

from spanfold.analysis.database import Database
from spanfold.analysis.tables import Table
from spanfold.analysis.tables.wording import outside_operators


def _notes(database: Database) -> Iterator[str]:
    on_device = database.table("line")["basis"][0].as_py() == "device"
    yield (
        "The time is that of the device work that each line launched, and a call is a kernel or copy."
        if on_device
        else "The time is that of the operators that each line called."
    )
    yield from outside_operators(database)


TABLE = Table(
    "Time by line of Python",
    {
        "total": ("total", "amount"),
        "share": ("share", "share"),
        "calls": ("calls", "count"),
        "op": ("most in", "text"),
    },
    "the profile has no Python stacks above its work; record with torch.profiler.profile(with_stack=True)",
    notes=_notes,
)
