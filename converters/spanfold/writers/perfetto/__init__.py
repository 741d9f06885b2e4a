"""Perfetto's TrackEvent protobuf."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import warn
from spanfold.model.arrays import INT64_MAX, NULL, integers, is_any, valid
from spanfold.model.nesting import nesting_order
from spanfold.model.profile import Profile, scan
from spanfold.support import workers
from spanfold.support.text import counted
from spanfold.writers.perfetto.arrows import COLUMNS as ARROW_COLUMNS
from spanfold.writers.perfetto.arrows import Arrows
from spanfold.writers.perfetto.lanes import Lanes
from spanfold.writers.perfetto.sequence import Placed, compressed, encode
from spanfold.writers.perfetto.tracks import Tracks

_COLUMNS = (
    *("kind", "source_id", "id", "parent_id", "launch_id", "name", "category", "role", "basis", "track_id"),
    *("start_ns", "duration_ns", "value", "args", "extra"),
)
# The browser UI holds a trace in at most 2 to 4 GB, and real traces take 250 to 450 bytes a slice.
BROWSER_SLICES = 5_000_000


def write(profile: Profile, sink: BinaryIO) -> None:
    arrows, shift = Arrows(), 0
    for batch in scan(profile, [*ARROW_COLUMNS, "start_ns"]):
        arrows.add(batch)
        shift = max(shift, -int(integers(batch["start_ns"], 0).min()))
    arrows.finish()
    tracks, counts = Tracks(profile.header), Counter[str]()
    sink.write(compressed(pa.array(tracks.groups(), pa.binary())))
    encoder = functools.partial(encode, tracks=tracks, arrows=arrows)
    placed = _place(profile, tracks, shift, counts)
    with contextlib.closing(workers.in_threads(encoder, placed, workers.jobs())) as sequences:
        for sequence in sequences:
            sink.write(sequence.data)
            counts["undrawn"] += sequence.counters_without_numbers
    if shift:
        warn(f"Perfetto drops negative times, so every time is drawn {shift:,} ns later")
    if counts["undrawn"]:
        warn(
            f"Perfetto has no way to draw {counted(counts['undrawn'], 'record')} (kind `other`, or a counter "
            "with no number); the other formats keep them"
        )
    if counts["slices"] > BROWSER_SLICES:
        warn(
            f"{counts['slices']:,} slices may be more than Perfetto's browser UI can open; keep fewer with "
            "--steps, --window, --ranks, --drop-python, --drop-args or --min-duration"
        )


def _place(profile: Profile, tracks: Tracks, shift: int, counts: Counter[str]) -> Iterator[Placed]:
    """The part of the work that has to see the batches in order: choosing lanes."""
    lanes = Lanes(len(tracks))
    track_ids = pa.array([track.id for track in profile.header.tracks], pa.int32())
    for sequence, batch in enumerate(scan(profile, _COLUMNS), 1):
        drawn = is_any(batch["kind"], "span", "instant", "counter") & valid(batch["start_ns"])
        counts["undrawn"] += int((~drawn & ~is_any(batch["kind"], "flow")).sum())
        if not valid(batch["start_ns"]).all():
            batch, drawn = batch.filter(drawn), drawn[drawn]
        if not drawn.any():
            continue
        place = integers(pc.index_in(batch["track_id"], track_ids), len(track_ids))
        start, is_span = integers(batch["start_ns"]) + shift, is_any(batch["kind"], "span")
        duration = np.where(is_span, integers(batch["duration_ns"]), 0)
        end = np.where(duration == NULL, INT64_MAX, start + np.maximum(duration, 0))
        rows = np.flatnonzero(drawn & ~is_any(batch["kind"], "counter"))
        rows = rows[nesting_order(start[rows], (end - start)[rows])]
        holds = is_span & (
            ~is_any(batch["basis"], "device") | ~is_any(batch["role"], "kernel", "copy", "device", "sync")
        )
        known = len(lanes.tracks)
        lane = lanes.assign(
            place[rows], start[rows], end[rows], holds[rows], ~valid(batch["parent_id"])[rows]
        )
        descriptors = [tracks.lane(new, lanes.tracks[new]) for new in range(known, len(lanes.tracks))]
        counts["slices"] += len(rows)
        # Of two slices that start together, Perfetto draws the arrow from the one that is written first.
        launched = np.isin(place[rows], place[valid(batch["launch_id"])])
        order = np.argsort(launched, kind="stable")
        rows, uuid = rows[order], lane[order] + tracks.first_lane
        yield Placed(sequence, batch, place, start, rows, end[rows], uuid, descriptors)
