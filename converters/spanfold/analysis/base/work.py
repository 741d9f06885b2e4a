"""Device work: which records are, on which device, and which were launched before the recording began."""

import math
import re

import numpy as np

from spanfold.errors import warn
from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.header import Header, Source
from spanfold.trees.labels import classes
from spanfold.trees.records import Records

BEFORE = "(launched before the recording)"
COLUMNS = ("start_ns", "duration_ns", "launch_id", "name", "parent_id", "relation", "basis")

# Cuts, as a source's header records them.
_SOME_STEPS = re.compile(r"steps [\d-]+,[\d-]")
_DROPS_WORK = re.compile(r"tracks |categories |without durations")
_WINDOW = re.compile(r"window(?: from (-?\d+) ns)?(?: until (-?\d+) ns)?")


def timed_work(records: Records) -> Ints:
    """The rows of the kernels, copies and other device work that count and have times, by start."""
    work = np.flatnonzero(records.span & records.role.among(*DEVICE_WORK) & ~records.aside.present)
    start, length, track = (records.numbers(name)[work] for name in ("start_ns", "duration_ns", "track_id"))
    timed = (start != NULL) & (length != NULL) & (track != NULL)
    return work.compress(timed).take(np.argsort(start[timed], kind="stable"))


def device_of(records: Records) -> Ints:
    """The id of the track that stands for each record's device or process."""
    above = {each.id: each.parent_id for each in records.header.tracks if each.parent_id is not None}
    tracks, which = np.unique(records.numbers("track_id"), return_inverse=True)
    return np.array([above.get(each, each) for each in tracks.tolist()], np.int64)[which]


def misleading_cut(header: Header) -> str | None:
    """A cut that can have dropped work from between other work, and so have made gaps that never were."""
    return next(filter(_DROPS_WORK.match, (cut for source in header.sources for cut in source.cuts)), None)


def warn_of_cut(header: Header) -> None:
    if cut := misleading_cut(header):
        warn(f"the profile was cut ({cut}), and any device work that this left out counts as idle time")


def window_of(source: Source) -> tuple[float, float]:
    """The times between which cuts have kept everything."""
    windows = list(filter(None, map(_WINDOW.fullmatch, source.cuts)))
    return (
        max((int(each[1]) for each in windows if each[1]), default=-math.inf),
        min((int(each[2]) for each in windows if each[2]), default=math.inf),
    )


def resumes(work: Records) -> Mask:
    """In `timed_work`, each device's first after steps that a cut dropped. No gap before it is idle time."""
    found = np.zeros(len(work), np.bool_)
    cut = [each.id for each in work.header.sources if any(map(_SOME_STEPS.match, each.cuts))]
    if cut and len(work):
        step = work.numbers("step")
        after_hole = (step != NULL) & ~np.isin(step, step + 1) & work.labels("source_id").among(*cut)
        rows = np.flatnonzero(after_hole)
        if len(rows):
            found[rows[classes(device_of(work)[rows], step[rows] - step[rows].min())[1]]] = True
    return found


def launched_before(records: Records) -> Mask:
    """Work with no recorded launch that was queued ahead of all the work that has one.

    That is told on its own stream, or where nothing on that has a launch, on its device.
    """
    found = np.zeros(len(records), np.bool_)
    rows = np.flatnonzero(records.span & records.role.among(*DEVICE_WORK))
    work = records.take(rows)
    linked = work.numbers("launch_id") != NULL
    if cut := [each.id for each in records.header.sources if each.cuts]:  # which may have dropped launches
        had_one = (work.numbers("step") != NULL) | work.labels("launch_op").present
        linked |= had_one & work.labels("source_id").among(*cut)
    if linked.any() and not linked.all():
        start = work.numbers("start_ns", INT64_MAX)

        def first_linked(place: Ints) -> Ints:
            place, example = classes(np.maximum(place, -1) + 1)
            first = np.full(len(example), INT64_MAX)
            np.minimum.at(first, place[linked], start[linked])
            return first[place]

        first = first_linked(work.numbers("track_id"))
        first = np.where(first == INT64_MAX, first_linked(device_of(work)), first)
        found[rows] = ~linked & (start < first) & (first != INT64_MAX)
    return found
