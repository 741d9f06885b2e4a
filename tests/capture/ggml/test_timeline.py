import pytest

from spanfold.capture.ggml.profiler import phase
from spanfold.capture.ggml.timeline import layers_of


def test_nodes_without_a_layer_take_their_neighbours():
    graph = {
        "embd": None,
        "norm-0": 0,
        "node_2": 0,
        "l_out-0": 0,
        "node_4": 1,
        "cache_k_l1 (view)": 1,
        " (permuted)": 1,
        "l_out-1": 1,
        "norm": None,
        "result_output": None,
    }
    assert layers_of([*graph, *graph]) == [*graph.values()] * 2


def test_l_last_ends_a_layer_too():
    assert layers_of(["norm-0", "l_last-0", "node_2", "norm-1"]) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("sequences", "name"),
    [([0, 0, 0], "prefill"), ([0], "decode"), ([0, 1, 2], "decode"), ([0, 1, 1], "mixed")],
)
def test_a_step_is_named_by_the_tokens_of_each_sequence(sequences, name):
    assert phase(sequences) == name


def test_the_head_of_a_one_layer_model_is_outside_the_layer():
    assert layers_of(["embd", "norm-0", "l_out-0", "result_output"] * 2) == [None, 0, 0, None] * 2
