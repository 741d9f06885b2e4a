"""Self time: a record's length, less what its parts cover. It is the same in nanoseconds and in cycles.

A parent of 10 that starts at 0, with two spans and a total as its parts:

    part    start  length  covers
    span        1       4       4
    span        3       4       2    3 to 5 is already covered
    total       -       1       1    so the self time is 10 - 7
"""

import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, Rows, integers, is_any, run_starts

# What covers a parent that has a `parallel` child, since the slowest may differ from call to call.
UNKNOWN = -1


def is_part(rows: Rows) -> Mask:
    """The records that take a share of their parent. It reads `kind` and `relation`."""
    others = is_any(rows["relation"], "parallel", "alternative", "overlap")
    return is_any(rows["kind"], "span", "total") & ~others


def has_self_time(rows: Rows) -> Mask:
    """Spans and totals, but not a span that is drawn over others. It reads `kind` and `relation`."""
    redrawn = is_any(rows["kind"], "span") & is_any(rows["relation"], "overlap")
    return is_any(rows["kind"], "span", "total") & ~redrawn


def self_times(rows: Rows, parent: Ints, start_name: str, length_name: str) -> tuple[Ints, Ints]:
    """Each row's self time or NULL, and how far its parts exceed it or 0. `parent` is a row, or -1.

    It reads `kind`, `relation`, `basis` and the two columns named.
    """
    start, length = integers(rows[start_name]), integers(rows[length_name])
    is_cpu = is_any(rows["basis"], "cpu")
    children = (parent >= 0) & (length != NULL) & (is_cpu == is_cpu[parent])
    parts = np.flatnonzero(children & is_part(rows))
    above = parent[parts]
    cover = covered(above, *clipped(start[parts], length[parts], start[above], length[above]), len(parent))
    cover[parent[children & is_any(rows["relation"], "parallel")]] = UNKNOWN
    length = np.where(has_self_time(rows), length, NULL)
    return remainder(length, cover), np.where((length != NULL) & (cover > length), cover - length, 0)


def clipped(start: Ints, length: Ints, parent_start: Ints, parent_length: Ints) -> tuple[Ints, Ints]:
    """The start and length of what each span has inside its parent, if that is a span. Totals stay whole."""
    timed = (parent_start != NULL) & (parent_length != NULL)
    high = np.where(timed, parent_start + parent_length, INT64_MAX)
    begin, end = np.clip(start, parent_start, high), np.clip(start + length, parent_start, high)
    return np.where(start == NULL, NULL, begin), np.where(start == NULL, length, end - begin)


def covered(parent: Ints, start: Ints, length: Ints, parents: int) -> Ints:
    """For each parent, the sum of its totals (start NULL) and the union of its spans, up to INT64_MAX."""
    share = length.copy()
    if len(spans := np.flatnonzero(start != NULL)):
        spans = spans[np.lexsort((start[spans], parent[spans]))]
        end = start[spans] + length[spans]
        share[spans] = newly_covered(parent[spans], start[spans], end, np.full(parents, NULL))
    cover = np.zeros(parents, np.int64)
    np.add.at(cover, parent, share)
    cover[(cover < 0) | (np.bincount(parent, share, parents) > 1.5 * 2.0**63)] = INT64_MAX
    return cover


def newly_covered(parent: Ints, start: Ints, end: Ints, reach: Ints) -> Ints:
    """What each span covers that no earlier sibling does. Siblings are adjacent, and in order of start.

    `reach` says how far each parent is covered, and is updated, so that siblings can come in several calls.
    """
    first = run_starts(parent)
    furthest = np.maximum(end, reach[parent])
    shift = 1
    while np.any(~first[1:] & (furthest[:-1] > furthest[1:])):  # a running maximum within each family
        same = parent[shift:] == parent[:-shift]
        furthest[shift:] = np.where(same, np.maximum(furthest[shift:], furthest[:-shift]), furthest[shift:])
        shift *= 2
    before = np.where(first, reach[parent], np.roll(furthest, 1))
    last = np.roll(first, -1)
    reach[parent[last]] = furthest[last]
    fresh: Ints = furthest - np.maximum(start, before)
    return fresh


def remainder(length: Ints, cover: Ints) -> Ints:
    """The self time. It is NULL, and never clamped, where the cover is UNKNOWN or exceeds the length."""
    return np.where((cover != UNKNOWN) & (cover <= length), length - cover, NULL)
