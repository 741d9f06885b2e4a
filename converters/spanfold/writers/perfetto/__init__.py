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
from spanfold.model.arrays import integers, is_any, valid
from spanfold.model.profile import Profile, scan
from spanfold.support import workers
from spanfold.support.text import counted
from spanfold.writers.flame.drawing import Drawing
from spanfold.writers.perfetto import own
from spanfold.writers.perfetto.sequence import Placed, compressed, encode
from spanfold.writers.perfetto.tracks import Tracks
from spanfold.writers.slices import arrows, details, lanes

_COLUMNS = (
    *lanes.COLUMNS,
    *("source_id", "id", "launch_id", "name", "category", "track_id", "start_ns", "value", "args", "extra"),
)
# The browser UI holds a trace in at most 2 to 4 GB, and real traces take 250 to 450 bytes a slice.
BROWSER_SLICES = 5_000_000


def write(profile: Profile, sink: BinaryIO, group_tracks: bool = False) -> None:
    links, shift, trackless = arrows.Arrows(), 0, 0
    for batch in scan(profile, [*arrows.COLUMNS, "start_ns", "track_id"]):
        links.add(batch)
        shift = max(shift, -int(integers(batch["start_ns"], 0).min()))
        trackless += batch["track_id"].null_count
    links.finish()
    grouped = profile.tracks_of_totals if isinstance(profile, Drawing) else frozenset[int]()
    if group_tracks:
        grouped = frozenset({-1, *(track.id for track in profile.header.tracks)})
    tracks, counts = Tracks(profile.header, grouped), Counter[str]()
    own.describe(profile, shift, sink)
    sink.write(compressed(pa.array(tracks.processes(trackless > 0), pa.binary())))
    shown = details.DRAWING_COLUMNS if isinstance(profile, Drawing) else details.TIMELINE_COLUMNS
    encoder = functools.partial(encode, tracks=tracks, arrows=links)
    placed = _place(profile, [*_COLUMNS, *shown], tracks, shift, counts)
    with contextlib.closing(workers.in_threads(encoder, placed, workers.jobs())) as sequences:
        for sequence, without_numbers in sequences:
            sink.write(sequence)
            counts["undrawn"] += without_numbers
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


def _place(
    profile: Profile, columns: list[str], tracks: Tracks, shift: int, counts: Counter[str]
) -> Iterator[Placed]:
    """The part of the work that has to see the batches in order: choosing lanes."""
    chosen = lanes.Lanes(len(tracks))
    track_ids = pa.array([track.id for track in profile.header.tracks], pa.int32())
    for sequence, batch in enumerate(scan(profile, columns), 1):
        drawn = is_any(batch["kind"], "span", "instant", "counter") & valid(batch["start_ns"])
        counts["undrawn"] += int((~drawn & ~is_any(batch["kind"], "flow")).sum())
        if not valid(batch["start_ns"]).all():
            batch, drawn = batch.filter(drawn), drawn[drawn]
        if not drawn.any():
            continue
        place = integers(pc.index_in(batch["track_id"], track_ids), len(track_ids))
        start, known = integers(batch["start_ns"]) + shift, len(chosen.tracks)
        rows, end, lane = chosen.assign(batch, drawn & ~is_any(batch["kind"], "counter"), place, start)
        new = enumerate(chosen.tracks[known:], known)
        descriptors = [packet for each in new for packet in tracks.lane(*each)]
        counts["slices"] += len(rows)
        # Of two slices that start together, Perfetto draws the arrow from the one that is written first.
        launched = np.isin(place[rows], place[valid(batch["launch_id"])])
        order = np.argsort(launched, kind="stable")
        rows, uuid = rows[order], lane[order] + tracks.first_lane
        yield Placed(sequence, batch, place, start, rows, end[order], uuid, descriptors)
