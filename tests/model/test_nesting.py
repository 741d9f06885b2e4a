from collections import Counter
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from spanfold.model.nesting import Nester, nesting_order

ROW = st.tuples(st.integers(0, 30), st.integers(0, 20), st.integers(0, 1), st.booleans(), st.booleans())


@settings(max_examples=200)
@given(st.lists(ROW, min_size=1, max_size=40), st.integers(1, 40))
def test_parents_and_cover_agree_with_counting_every_tick(rows, batch):
    start, length = np.array(rows).T[:2]
    with mock.patch("spanfold.model.nesting.BATCH_ROWS", batch):
        order = nesting_order(start, length).tolist()
    assert order == sorted(range(len(rows)), key=lambda row: (start[row], -length[row]))
    start, length, group, encloses, counts = np.array(rows)[order].T
    end = start + length

    nester, parents, covered = Nester(), [], Counter()
    for part in (slice(first, first + batch) for first in range(0, len(rows), batch)):
        parent, cover = nester.feed(
            group[part], start[part], end[part], encloses[part] == 1, counts[part] == 1
        )
        parents += parent.tolist()
        for row, amount in zip(parent.tolist(), cover.tolist(), strict=True):
            covered[row] += amount

    for row in range(len(rows)):
        around = [p for p in range(row) if encloses[p] and group[p] == group[row] and end[p] >= end[row]]
        assert parents[row] == max(around, default=-1)
        children = [child for child, parent in enumerate(parents) if parent == row and counts[child]]
        assert covered[row] == len({tick for child in children for tick in range(start[child], end[child])})
