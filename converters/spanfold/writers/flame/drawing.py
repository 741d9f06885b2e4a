"""A profile with its totals and cycle-timed records moved to where the layout puts them."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, booleans, integers, is_any, labels, nullable, valid
from spanfold.model.columns import COMPACT, COMPUTED, compact_batch
from spanfold.model.header import Header, track_columns
from spanfold.model.profile import Bounds, Profile, scan
from spanfold.writers.flame import is_in_cycles, is_moved, origin
from spanfold.writers.flame.lanes import Family, Lanes
from spanfold.writers.flame.layout import Layout, fitting
from spanfold.writers.flame.order import find_trees
from spanfold.writers.flame.scales import Scales
from spanfold.writers.slices.details import (
    DRAWING_COLUMNS,
    DRAWN,
    as_json,
    combinations,
    details_of,
    has_details,
    json_object,
)

# One more column: the record as it was, in JSON.
ORIGINAL = "original"
_SCHEMA = pa.schema([*COMPACT, *DRAWN, (ORIGINAL, pa.string())])
_PLACING = ("kind", "start_ns", "start_cycle", "source_id", "track_id", "duration_ns", "cycles")
_PLACED = ("start_ns", "duration_ns", "track_id")


class Drawing(Profile):
    def __init__(self, profile: Profile, clock_mhz: float | None) -> None:
        trees = find_trees(profile)
        self.original = trees.profile
        self._scales, self._lanes = Scales(profile, clock_mhz), Lanes(profile.header)
        self._origin = origin(profile)
        in_use = set()
        for batch in scan(profile, _PLACING):
            in_use.update(np.unique(integers(batch["track_id"])[~is_moved(batch)]).tolist())
            self._in_cycles(batch.filter(is_in_cycles(batch)))
        self._bars = Layout(trees, self._scales).place(self._lanes, self._origin)
        self._parent_names = trees.names.take(nullable(self._bars.apart_from, -1))
        # The tracks that are no timeline.
        self.tracks_of_totals = frozenset(np.unique(self._bars.lane).tolist())
        header = msgspec.structs.replace(profile.header, tracks=self._lanes.tracks(in_use))
        super().__init__(header, self._batches, schema=_SCHEMA, counted=True)

    def _in_cycles(self, batch: pa.RecordBatch) -> Ints:
        """The start, length and track of rows that are timed in cycles."""
        placed = np.empty((3, batch.num_rows), np.int64)
        cycles = np.where(is_any(batch["kind"], "span"), integers(batch["cycles"]), NULL)
        codes, examples = combinations(batch["source_id"], batch["track_id"])
        for code, example in enumerate(examples.tolist()):
            rows, source = np.flatnonzero(codes == code), batch["source_id"][example].as_py()
            scale, track = self._scales.of_cycles(source), int(integers(batch["track_id"], -1)[example])
            since = integers(batch["start_cycle"])[rows].astype(object) - self._scales.first_cycle[source]
            start = fitting(self._origin + scale.drawn(since))
            end = fitting(self._origin + scale.drawn(since + np.maximum(cycles[rows], 0)))
            placed[:2, rows] = start, np.where(cycles[rows] == NULL, NULL, end - start)
            placed[2, rows] = self._lanes.with_room(Family(track, scale, is_timeline=True)).id
        return placed

    def _batches(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        needed = {*_PLACING, *columns, "calls", "role", "parent_id"}
        wanted = pa.schema(map(_SCHEMA.field, columns))
        rows = done = 0
        needed |= set(COMPACT.names) - set(COMPUTED) if ORIGINAL in needed else set()
        for batch in scan(self.original, [name for name in COMPACT.names if name in needed]):
            totals = is_any(batch["kind"], "total")
            bars = slice(done, done := done + int(totals.sum()))
            made = dict(zip(batch.schema.names, batch.columns, strict=True))
            made |= self._moved(batch, totals, bars)
            if ORIGINAL in columns:
                drawn = compact_batch(made, batch.num_rows, pa.schema(map(_SCHEMA.field, DRAWING_COLUMNS)))
                changed = has_details(details_of(drawn), batch.num_rows) | is_any(batch["kind"], "counter")
                made[ORIGINAL] = _originals(batch, changed, rows, self.original.header)
            yield compact_batch(made, batch.num_rows, wanted)
            rows += batch.num_rows

    def _moved(self, batch: pa.RecordBatch, totals: Mask, bars: slice) -> dict[str, pa.Array]:
        placed = np.stack([integers(batch[name]).astype(np.int64) for name in _PLACED])
        placed[2, ~valid(batch["track_id"])] = NULL
        placed[:, totals] = [column[bars] for column in self._bars[:3]]
        if (in_cycles := is_in_cycles(batch)).any():
            placed[:, in_cycles] = self._in_cycles(batch.filter(in_cycles))
        name = np.full(batch.num_rows, -1)
        name[totals] = integers(self._parent_names.indices[bars], -1)
        duration, calls = integers(batch["duration_ns"]), integers(batch["calls"])
        mean = (duration + calls // 2) // np.maximum(calls, 1)
        return dict(zip(_PLACED, map(nullable, placed), strict=True)) | {
            "kind": _replaced(batch["kind"], totals, "span"),
            # A kernel that really ran holds nothing, but the total of one may.
            "role": _replaced(batch["role"], totals, None),
            "parent_id": nullable(np.where(name >= 0, NULL, integers(batch["parent_id"]))),
            "ns_per_call": nullable(np.where((calls > 1) & (duration >= 0), mean, NULL)),
            "moved": booleans(totals | in_cycles),
            "parent": labels(name, self._parent_names.dictionary),
        }


def _replaced(column: pa.DictionaryArray, rows: Mask, text: str | None) -> pa.Array:
    texts = [*column.dictionary.to_pylist(), text]
    return labels(np.where(rows, len(texts) - 1, integers(column.indices, -1)), texts)


def _originals(batch: pa.RecordBatch, args_change: Mask, first_row: int, header: Header) -> pa.Array:
    """Each record's place and columns, less those that its event or its track gives back unchanged."""
    texts = {"row": as_json(nullable(np.arange(first_row, first_row + batch.num_rows, dtype=np.int64)))}
    place = pc.index_in(batch["track_id"], pa.array([track.id for track in header.tracks], pa.int32()))
    implied = {name: pa.array(texts.values(), pa.string()) for name, texts in track_columns(header).items()}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if name in ("name", "category") or column.null_count == len(column):
            continue
        texts[name] = column.cast(pa.string()) if name in ("args", "extra") else as_json(column)
        if name in implied:
            same = pc.equal(column.cast(pa.string()), implied[name].take(place)).fill_null(False)
            texts[name] = pc.if_else(same, None, texts[name])
    # Null says that the event's args are all the drawing's; with no key at all they are the record's.
    texts["args"] = pc.if_else(booleans(args_change), batch["args"].fill_null("null"), None)
    return json_object(texts)
