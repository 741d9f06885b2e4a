"""What the tables of this package share."""

from typing import Any

import pyarrow as pa

from spanfold.model.arrays import NULL
from spanfold.trees.records import Records

PLACE = [("source_id", pa.string()), ("rank", pa.int32()), ("device", pa.string())]
ENTRY = [
    ("name", pa.string()),
    ("unit", pa.string()),
    ("total", pa.int64()),
    ("share", pa.float64()),
    ("calls", pa.int64()),
]


def place(records: Records, row: int, device: str | None) -> dict[str, Any]:
    """The columns of `PLACE`, for records of one source."""
    return {"source_id": records.source_id, "rank": optional(records.numbers("rank")[row]), "device": device}


def by_rank(row: dict[str, Any]) -> int:
    """A key to sort by."""
    return -1 if row["rank"] is None else int(row["rank"])


def optional(number: Any) -> int | None:
    return None if number == NULL else int(number)


def track_names(records: Records) -> dict[int, str]:
    return {each.id: each.name for each in records.header.tracks}
