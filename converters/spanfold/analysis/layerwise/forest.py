"""Forests held as an array of parents, with -1 at a root. Each loop here is over levels, not nodes."""

import numpy as np

from spanfold.model.arrays import Ints, Mask, run_starts


def at(values: Ints, rows: Ints, missing: int = -1) -> Ints:
    """`values[rows]`, with `missing` for row -1."""
    return np.append(values, missing)[rows]


def nearest(parent: Ints, wanted: Mask) -> Ints:
    """For each node, itself or its nearest ancestor that is `wanted`, or -1."""
    found = np.where(wanted, np.arange(len(parent)), parent)
    while not np.array_equal(further := at(found, found), found):
        found = further
    return found


def depths(parent: Ints) -> Ints:
    depth: Ints = (parent >= 0).astype(np.int64)
    while parent.max(initial=-1) >= 0:
        depth, parent = depth + at(depth, parent, 0), at(parent, parent)
    return depth


def levels(parent: Ints) -> list[Ints]:
    """The nodes of each depth, roots first."""
    depth = depths(parent)
    order = np.argsort(depth, kind="stable")
    return np.split(order, np.flatnonzero(run_starts(depth[order]))[1:])


def rolled_up(parent: Ints, own: Ints) -> Ints:
    """Each node's value with those of all its descendants. A value may be a row of numbers."""
    total = own.copy()
    for level in levels(parent)[:0:-1]:
        np.add.at(total, parent[level], total[level])
    return total


def depth_first_places(parent: Ints) -> Ints:
    """Each node's place in a depth-first listing. Siblings keep their order."""
    size = rolled_up(parent, np.ones(len(parent), np.int64))
    place = np.full(len(parent) + 1, -1)
    for level in levels(parent):
        nodes = level[np.argsort(parent[level], kind="stable")]
        before = np.cumsum(size[nodes]) - size[nodes]
        eldest = np.maximum.accumulate(np.where(run_starts(parent[nodes]), before, 0))
        place[nodes] = place[parent[nodes]] + 1 + before - eldest
    return place[:-1]


def first_alike(parent: Ints, label: Ints) -> Ints:
    """For each node, the first node that has the same labels all the way from its root."""
    first = np.full(len(parent) + 1, -1)
    count = int(label.max(initial=0)) + 1
    for level in levels(parent):
        key = first[parent[level]] * count + label[level]
        _, earliest, group = np.unique(key, return_index=True, return_inverse=True)
        first[level] = level[earliest][group]
    return first[:-1]
