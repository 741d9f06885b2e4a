import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanfold
from spanfold.analysis.layerwise import module_summary
from spanfold.analysis.layerwise.names import operator_name
from spanfold.analysis.layerwise.nodes import TIMES
from spanfold.model.modules import OUTSIDE, PARAMETERS, PATH
from spanfold.trees import walks
from tests.analysis.layerwise.support import backward, by_names, launch, module, span, trace


def microseconds(profile):
    """The times of each module and group: cpu, device, backward cpu, backward device."""
    rows = by_names(module_summary(profile))
    return {
        "/".join(names): tuple(row[name] / 1000 for name in TIMES)
        for names, row in rows.items()
        if row["role"] in ("module", "group")
    }


FORWARD = [
    module("Net_0", 10, 80),
    module("Linear_0", 20, 20),
    span("cpu_op", "aten::mm", 22, 10),
    *launch("gemm", 24, 5),
    span("cpu_op", "aten::loss", 100, 8),
    *launch("loss", 102, 2),
]


def test_backward_work_goes_to_its_forward_module(tmp_path):
    events = [
        *FORWARD,
        *backward("LossBackward", 100, 200, 20),
        *launch("loss_grad", 203, 3, tid=2),
        *backward("MmBackward", 22, 300, 40),
        *launch("gemm_grad", 303, 11, tid=2),
        # Beside the operator, not in it.
        *launch("reduce", 335, 7, tid=2),
        span("cpu_op", "autograd::engine::evaluate_function: AccumulateGrad", 400, 6, tid=2),
        *launch("add", 402, 1, tid=2),
    ]
    assert microseconds(trace(tmp_path / "t.json", events)) == {
        "Net": (80, 5, 40, 18),
        "Net/Linear": (20, 5, 40, 18),
        OUTSIDE: (8, 2, 26, 4),
    }


def test_recomputed_modules_are_backward_work_of_their_first_call(tmp_path):
    events = [
        *FORWARD,
        span("cpu_op", "Checkpoint", 15, 30),
        *backward("CheckpointBackward", 15, 200, 200),
        module("Linear_0", 210, 20, tid=2),
        span("cpu_op", "aten::mm", 212, 10, tid=2),
        *launch("gemm", 214, 5, tid=2),
        *backward("MmBackward", 212, 240, 30, forward_tid=2),
        *launch("gemm_grad", 243, 11, tid=2),
    ]
    profile = trace(tmp_path / "t.json", events)
    assert microseconds(profile) == {
        "Net": (80, 5, 200, 16),
        "Net/Linear": (20, 5, 50, 16),
        OUTSIDE: (8, 2, 0, 0),
    }
    assert by_names(module_summary(profile))["Net", "Linear"]["calls"] == 1


def test_two_classes_of_one_name_stay_apart_when_recomputed(tmp_path):
    def block(start, tid):
        nested = [
            module(name, start + n, 50 - 10 * n, tid)
            for n, name in enumerate(["Block_0", "Linear_0", "Linear_0"])
        ]
        return [*nested, *launch("adapter", start + 37, 3, tid)]

    events = [
        *block(10, 1),
        span("cpu_op", "aten::mm", 13, 2),
        *backward("MmBackward", 13, 200, 200),
        *block(210, 2),
    ]
    times = microseconds(trace(tmp_path / "t.json", events))
    assert (times["Block/Linear"][3], times["Block/Linear/Linear"][3]) == (3, 0)


def test_an_annotation_that_crosses_a_module_does_not_hide_it(tmp_path):
    events = [module("Net_0", 10, 20), span("user_annotation", "range", 15, 50), *launch("gemm", 20, 5)]
    assert microseconds(trace(tmp_path / "t.json", events)) == {"Net": (20, 5, 0, 0)}


def test_work_with_no_launch_is_outside_and_redrawn_annotations_are_not_work(tmp_path):
    redrawn = span("gpu_user_annotation", "range", 10, 500, tid=7) | {"pid": 0}
    events = [module("Net_0", 10, 20), launch("gemm", 20, 5)[1], redrawn]
    assert microseconds(trace(tmp_path / "t.json", events)) == {"Net": (20, 0, 0, 0), OUTSIDE: (0, 5, 0, 0)}


def test_sources_with_the_same_ids_stay_apart(tmp_path):
    other = [module("Head_0", 10, 80), module("Linear_0", 20, 20), *launch("gemm", 24, 9)]
    parts = [
        trace(tmp_path / f"{rank}.json", events, distributedInfo={"rank": rank})
        for rank, events in enumerate([FORWARD, other, FORWARD])
    ]
    assert microseconds(spanfold.merge(parts)) == {
        "Net": (160, 10, 0, 0),
        "Net/Linear": (40, 10, 0, 0),
        "Head": (80, 9, 0, 0),
        "Head/Linear": (20, 9, 0, 0),
        OUTSIDE: (16, 4, 0, 0),
    }


def test_paths_keep_siblings_apart_and_fold_layers(tmp_path):
    paths = ["layers.0.q", "layers.0.k2", "layers.11.q", "layers.11.k2"]
    events = [module(f"Linear_{n}", 10 * n + 10, 5, **{PATH: path}) for n, path in enumerate(paths)]
    profile = trace(tmp_path / "t.json", events)
    assert module_summary(profile).select(["path", "calls"]).to_pydict() == {
        "path": ["layers.*.q", "layers.*.k2"],
        "calls": [2, 2],
    }
    assert spanfold.model_tree(profile)["path"].to_pylist() == paths


def test_only_the_instance_number_is_dropped_and_odd_args_are_ignored(tmp_path):
    events = [module("Conv_3_12", 10, 5, **{PARAMETERS: 7})]
    assert module_summary(trace(tmp_path / "t.json", events))["name"].to_pylist() == ["Conv_3"]


def test_deep_trees(tmp_path):
    events = [module(f"M_{n}", n + 1, 7000 - 2 * n) for n in range(3000)] + launch("gemm", 3500, 5)
    profile = trace(tmp_path / "t.json", events)
    table = module_summary(profile)
    assert table["depth"].to_pylist() == list(range(3001))
    assert set(table["device_ns"].to_pylist()) == {5000}
    spanfold.write_vllm(profile, tmp_path / "deep.json")
    assert (tmp_path / "deep.json").read_text().count('"entry"') == 2 * 3001


def test_a_profile_with_nothing_to_attribute(tmp_path):
    profile = trace(tmp_path / "t.json", [span("other", "work", 1, 5)])
    for tree in (module_summary, spanfold.model_tree):
        with pytest.warns(spanfold.SpanfoldWarning, match="no module calls"):
            assert tree(profile).num_rows == 0


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (None, "add"),
        (
            '{"Input type": ["c10::Half", "double", "bool"], "Input Dims": [[2, 3], [], [1]]}',
            "add(float16[2, 3], float64[], bool[1])",
        ),
        (
            '{"Input type": ["int", "Scalar", ""], "Input dims": [[4]], "Concrete Inputs": ["", "2"]}',
            "add(int32[4], 2, None)",
        ),
    ],
)
def test_operator_names(args, expected):
    assert operator_name("aten::add", args) == expected


@given(st.lists(st.integers(0, 1000), max_size=30))
def test_forests_agree_with_recursion(choices):
    parent = np.array([choice % (node + 1) - 1 for node, choice in enumerate(choices)], np.int64)

    def below(node):
        return [each for child in np.flatnonzero(parent == node) for each in (child, *below(child))]

    assert np.argsort(walks.extents(parent)[0]).tolist() == below(-1)
    nodes = np.arange(len(parent))
    assert walks.rolled_up(parent, nodes).tolist() == [node + sum(below(node)) for node in nodes]
