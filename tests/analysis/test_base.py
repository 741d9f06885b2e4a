import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanfold
from spanfold.model.forest import nearest
from spanfold.trees import labels, records, walks
from tests.analysis.summary.traces import steps_of, trace, training_step
from tests.support import FIXTURES


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), max_size=40), st.booleans())
def test_walks_agree_with_following_each_row(rows, doubling):
    parent = np.array([max(row - 1 - back, -1) for row, (back, _) in enumerate(rows)], np.int32)
    key = np.array([each for _, each in rows], np.int32)
    chains = []
    for row, above in enumerate(parent):
        chains.append([*(chains[above] if above >= 0 else []), row])
    keys = [tuple(key[chain]) for chain in chains]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(labels, "_BLOCK", 4)
        patch.setattr(walks, "_MOST_LEVELS", 0 if doubling else 99)
        distinct = sorted(dict.fromkeys(keys), key=len)
        assert walks.paths(parent, key).of_row.tolist() == list(map(distinct.index, keys))
        assert walks.depths(parent).tolist() == [len(chain) - 1 for chain in chains]
        assert walks.outermost(parent, key).tolist() == [each[-1] not in each[:-1] for each in keys]
        assert nearest(parent, key == 0).tolist() == [
            max((row for row in chain if not key[row]), default=-1) for chain in chains
        ]


def test_a_source_at_a_time_with_later_columns_and_args(tmp_path):
    profile = spanfold.merge([trace(tmp_path, steps_of([10] * (rank + 1)), rank) for rank in range(3)])
    found = list(records.by_source(profile, ["name"]))
    assert [each.numbers("rank").tolist() for each in found] == [[rank] * 4 * (rank + 1) for rank in range(3)]
    kernels = np.flatnonzero(found[2].role.among("kernel"))[[2, 0, 0]]
    assert [json.loads(each)["correlation"] for each in found[2].args(kernels).to_pylist()] == [3, 1, 1]
    assert found[2].numbers("step")[found[2].launch[kernels]].tolist() == [2, 0, 0]


@pytest.mark.parametrize("by", [None, "op", "shape", "kind", "step"])
def test_saving_memory_changes_no_result(tmp_path, monkeypatch, by):
    profile = spanfold.merge([trace(tmp_path, training_step(40 + rank), rank) for rank in range(2)])
    whole = spanfold.summary(profile, by)
    monkeypatch.setattr(records, "_MANY", 1)
    monkeypatch.setattr(labels, "_BLOCK", 3)
    assert spanfold.summary(profile, by).equals(whole)


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
@pytest.mark.parametrize("by", ["op", "shape", "step", "device"])
def test_a_file_of_format_1_0_has_no_launch_columns_and_needs_none(by):
    profile = spanfold.read(FIXTURES / "v1/profile.parquet")
    assert not records.load(profile, []).labels("launch_op").present.any()
    assert len(spanfold.summary(profile, by)) > 0
