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


def test_the_head_of_a_one_layer_model_is_outside_the_layer():
    assert layers_of(["embd", "norm-0", "l_out-0", "result_output"] * 2) == [None, 0, 0, None] * 2
