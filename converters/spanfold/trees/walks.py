"""Walks over a forest given as each row's parent, or -1 at a root. None takes a step for each row."""

from typing import NamedTuple

import numpy as np

from spanfold.model.arrays import Ints, Mask
from spanfold.model.forest import depth_first, nearest, until_done
from spanfold.model.nesting import by_group
from spanfold.trees.labels import classes, gathered, split

# Deeper than this, `paths` doubles its reach in each round in place of going a level at a time.
_MOST_LEVELS = 2000


def at(values: Ints, rows: Ints, missing: int = -1) -> Ints:
    """`values[rows]`, with `missing` for row -1."""
    return np.append(values, missing)[rows]


def depths(parent: Ints) -> Ints:
    """0 at a root."""
    depth, above = (parent >= 0).astype(np.int32), parent.copy()

    def climb(rows: Ints) -> Ints:
        rows = rows[above[rows] >= 0]
        reached = above[rows]
        depth[rows], above[rows] = depth[rows] + depth[reached], above[reached]
        return rows

    until_done(len(parent), climb)
    return depth


class Paths(NamedTuple):
    """The forest with rows merged where their keys agree all the way from a root.

    Paths are numbered by depth, and then by their first row, which is their `example`.
    """

    of_row: Ints
    parent: Ints
    example: Ints


def paths(parent: Ints, key: Ints) -> Paths:
    """With parents [-1, 0, -1, 2] and keys [a, b, a, b], the rows are on paths [0, 1, 0, 1]."""
    depth = depths(parent)
    of_row = np.full(len(parent) + 1, -1, np.int32)
    if depth.max(initial=0) > _MOST_LEVELS:
        above = parent
        while above.max() >= 0:  # `key` stands for the last 1, 2, 4 ... keys of each row's path
            key, above = classes(key, at(key, above) + 1)[0], at(above, above)
        numbers, example = classes(key)
        order = by_group(depth[example])
        of_row[:-1], example = np.argsort(order)[numbers], example[order]
    else:
        examples, count = [np.empty(0, np.int64)], 0
        levels = split(depth)
        del depth
        for rows in levels:
            numbers, example = classes(of_row[parent[rows]] + 1, key[rows])
            of_row[rows] = numbers + count
            examples.append(rows[example])
            count += len(example)
        example = np.concatenate(examples)
    return Paths(of_row[:-1], of_row[parent[example]], example)


def extents(parent: Ints) -> tuple[Ints, Ints]:
    """Where each row is in a depth-first listing, and where its descendants end. Siblings keep their order.

    Parents [-1, -1, 0, 2] are listed as rows 0, 2, 3, 1: the places are [0, 3, 1, 2], the ends [3, 4, 3, 3].
    """
    rows = np.arange(len(parent))
    place = np.empty_like(rows)
    place[depth_first(parent, rows)] = rows
    last_child = np.full(len(parent) + 1, -1)
    last_child[parent] = rows
    return place, place[nearest(last_child[:-1], last_child[:-1] < 0)] + 1


def rolled_up(parent: Ints, own: Ints) -> Ints:
    """Each row's whole number with those of all its descendants. It may be a row of numbers."""
    place, end = extents(parent)
    before = np.zeros((len(own) + 1, *own.shape[1:]), np.int64)
    before[place + 1] = own
    np.cumsum(before, axis=0, out=before)
    return np.asarray(before[end] - before[place])


def outermost(parent: Ints, key: Ints) -> Mask:
    """Where no ancestor has the row's key, so that recursion is counted once."""
    merged = paths(parent, key)
    # Each key gets a listing of its own, after those of smaller keys.
    shift = key[merged.example].astype(np.int64) * len(merged.example)
    place, end = (each + shift for each in extents(merged.parent))
    order = np.argsort(place)
    first = np.ones(len(order), np.bool_)
    first[order[1:]] = np.maximum.accumulate(end[order])[:-1] <= place[order[1:]]
    return gathered(first, merged.of_row)
