import pytest

from spanfold.readers.ggml.names import base_name, ends_layer, layer_of


@pytest.mark.parametrize(
    ("name", "base", "layer"),
    [
        ("Qcur-0", "Qcur", 0),
        ("Qcur-12 (reshaped) (permuted)", "Qcur", 12),
        ("k_cache_view-3 (copy of Kcur-7)", "k_cache_view", 3),
        ("cache_k_l5 (view) (permuted) (transp", "cache_k", 5),
        ("cache_r_l0 (view) (copy of  (view))", "cache_r", 0),
        ("blk.29.ffn_down.weight", "ffn_down.weight", 29),
        ("model.layers.{}.conv.in_proj-1 (view)", "model.layers.{}.conv.in_proj", 1),
        ("CUDA0#l_out-4#0", "l_out", 4),
        ("HTP0#rs_s_copy (view)#0", "rs_s_copy", None),
        ("node_17", "node_17", None),
        ("result_output", "result_output", None),
        (" (transposed)", "", None),
        ("", "", None),
    ],
)
def test_base_name_and_layer(name, base, layer):
    assert (base_name(name), layer_of(name)) == (base, layer)


def test_either_name_ends_a_layer():
    assert list(map(ends_layer, ["l_out-3", "l_last-3 (view)", "ffn_out-3"])) == [True, True, False]
