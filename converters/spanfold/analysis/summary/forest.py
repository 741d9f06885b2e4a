"""Walks over a forest given as each row's parent, or -1. A parent comes before its children."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spanfold.analysis.summary.labels import classes
from spanfold.model.arrays import Ints, Mask
from spanfold.model.nesting import by_group


def nearest(parent: Ints, wanted: Mask) -> Ints:
    """For each row, itself if it is wanted, else its closest wanted ancestor, else -1."""
    inherited = np.append(wanted, False).take(parent).any()
    found = np.where(wanted, np.arange(len(parent), dtype=np.int32), parent if inherited else -1)
    settled = np.append(wanted, True)
    active = np.flatnonzero(~settled.take(found))
    while len(active):
        moved = found[active] = found[found[active]]
        active = active[~settled[moved]]
    return found


def skipping(parent: Ints, kept: Mask) -> Ints:
    """Each row's closest ancestor in `kept`, or -1."""
    if np.append(kept, True).take(parent).all():
        return parent
    return np.where(parent < 0, -1, nearest(parent, kept)[parent])


def _levels(parent: Ints) -> Iterator[Ints]:
    depth = np.append(parent >= 0, False).astype(np.int32)
    above = np.append(parent, -1)
    while above.max() >= 0:
        depth += depth.take(above)
        above = above.take(above)
    yield from np.split(by_group(depth[:-1]), np.cumsum(np.bincount(depth[:-1]))[:-1])


class Paths(NamedTuple):
    """The forest with rows merged where their keys agree all the way from a root."""

    of_row: Ints
    parent: Ints
    example: Ints


def paths(parent: Ints, key: Ints) -> Paths:
    of_row = np.full(len(parent) + 1, -1, np.int32)
    examples, count = [], 0
    for rows in _levels(parent):
        numbers, example = classes(of_row[parent[rows]] + 1, key[rows])
        of_row[rows] = numbers + count
        examples.append(rows[example])
        count += len(example)
    example = np.concatenate(examples)
    return Paths(of_row[:-1], of_row[parent[example]], example)


def depth_first(parent: Ints, order: Ints) -> Iterator[tuple[int, int]]:
    """Each row and its depth, with siblings in the given order."""
    children: dict[int, list[int]] = {}
    for row, above in zip(order[::-1].tolist(), parent[order[::-1]].tolist(), strict=True):
        children.setdefault(above, []).append(row)
    pending = [(row, 0) for row in children.get(-1, ())]
    while pending:
        row, depth = pending.pop()
        yield row, depth
        pending.extend((child, depth + 1) for child in children.get(row, ()))


def outermost(parent: Ints, key: Ints) -> Mask:
    """Where no ancestor has the row's key, so that recursion is counted once."""
    merged = paths(parent, key)
    keys = key[merged.example].tolist()
    first = np.zeros(len(keys), np.bool_)
    opened: dict[int, int] = {}
    for node, depth in depth_first(merged.parent, np.arange(len(keys))):
        while opened and next(reversed(opened.values())) >= depth:
            opened.popitem()
        if keys[node] not in opened:
            opened[keys[node]], first[node] = depth, True
    return first[merged.of_row]
