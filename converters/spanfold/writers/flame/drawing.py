"""A profile with its records moved to where the layout put them."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, integers, is_any, labels, nullable
from spanfold.model.columns import COMPACT, compact_batch
from spanfold.model.header import Track
from spanfold.model.profile import Bounds, Profile, scan
from spanfold.support.scratch import Scratch
from spanfold.writers.flame import details
from spanfold.writers.flame.needs_layout import own_rows

# A start, a length, a track, and the number of the parent's name where the record is not drawn inside it.
Placement = tuple[int, int, int, int]

# One more column: the record as it was, in JSON.
ORIGINAL = "original"
_SCHEMA = COMPACT.append(pa.field(ORIGINAL, pa.string()))
_PHASES = {"instant": "i", "counter": "C"}


class Drawing(Profile):
    """`placements` has one `Placement` for each of the profile's own rows."""

    def __init__(
        self, original: Profile, tracks: tuple[Track, ...], placements: Scratch, parent_names: list[str]
    ) -> None:
        header = msgspec.structs.replace(original.header, tracks=tracks)
        super().__init__(header, self._batches, schema=_SCHEMA)
        self.original = original
        self._placements = placements
        self._parent_names = pa.array(parent_names, pa.string())

    def _batches(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        needed = {"kind", "phase", *columns, *(details.SHOWN if "args" in columns else ())}
        wanted = pa.schema(map(_SCHEMA.field, columns))
        rows = done = 0
        for batch in scan(self.original, [n for n in COMPACT.names if n in needed or ORIGINAL in needed]):
            own, made = own_rows(batch), dict(zip(batch.schema.names, batch.columns, strict=True))
            if count := int(own.sum()):
                placed = np.full((batch.num_rows, 4), NULL)
                stored = np.frombuffer(self._placements.view(), np.int64, 4 * count, 32 * done)
                placed[own] = stored.reshape(-1, 4)
                made |= self._moved(batch, own, placed, columns)
            if ORIGINAL in columns:
                made[ORIGINAL] = details.originals(batch, own, rows, self.original.header)
            yield compact_batch(made, batch.num_rows, wanted)
            rows, done = rows + batch.num_rows, done + count

    def _moved(
        self, batch: pa.RecordBatch, own: Mask, placed: Ints, columns: Sequence[str]
    ) -> dict[str, pa.Array]:
        start, length, track, parent = placed.T
        totals = is_any(batch["kind"], "total")
        made = {"kind": _replaced(batch["kind"], totals, "span"), "phase": batch["phase"]}
        for kind, phase in _PHASES.items():
            made["phase"] = _replaced(made["phase"], own & is_any(batch["kind"], kind), phase)
        for name, numbers in (("start_ns", start), ("duration_ns", length), ("track_id", track)):
            if name in columns:
                made[name] = nullable(np.where(track == NULL, integers(batch[name]), numbers))
        if "role" in columns:  # a kernel that really ran holds nothing, but the total of one may
            made["role"] = _replaced(batch["role"], totals, None)
        if "parent_id" in columns:
            made["parent_id"] = nullable(np.where(parent >= 0, NULL, integers(batch["parent_id"])))
        if "args" in columns:
            made["args"] = details.with_details(
                batch, own, labels(np.maximum(parent, -1), self._parent_names)
            )
        return made


def _replaced(column: pa.Array, rows: Mask, text: str | None) -> pa.Array:
    return pc.if_else(rows, pa.scalar(text, pa.string()), column.cast(pa.string())) if rows.any() else column
