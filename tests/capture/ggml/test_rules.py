import pytest

from spanfold.capture.ggml import NodeProfiler
from spanfold.capture.ggml.rules import categories, category_of, parse_rules
from spanfold.capture.ggml.tensors import Operation, Tensor
from spanfold.errors import SpanfoldError


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("dflash_kv_fused_target", "fused_target"),
        ("dflash_kv_v_store-3", "v_store"),
        ("Qcur-0 (view) (permuted)", "qcur"),
        ("qcur-0", None),
        ("Kcur-1", "kcur"),
        ("Kcur_noise-1", "k_draft"),
        ("Vcur_ctx_cache-1", "v_ctx_view"),
        ("dflash_main_k_perm_cont-2", "k_perm_cont"),
        ("flash_attn", "flash_attn"),
        ("flash_attn-7", "flash_attn"),
        ("__fattn__-7", "flash_attn"),
        ("cache_v_l1 (reshaped) (view)", "kv_cache"),
        ("attn_norm-3", "norm"),
        ("ffn_moe_weights_norm-3", "moe"),
        ("l_last-3", "residual"),
        ("blk.3.attn_output.weight", "attn_out"),
        ("kqv_out-0", "attn_out"),
        ("ffn_out-0", "ffn"),
        ("result_output_rows", "result_rows"),
        ("result_norm", "result_norm"),
        ("result_output", "result"),
        ("output-1", "result"),
        ("node_7", None),
    ],
)
def test_built_in_rules(name, category):
    assert category_of(name, {}) == category


def test_the_users_rules_come_first_and_in_order():
    rules = parse_rules(["ffn_norm* = norm", "ffn_*=mlp", "Qcur*="])
    names = ["ffn_norm-0", "ffn_out-0", "Qcur-0", "kqv_out-0"]
    assert [category_of(name, rules) for name in names] == ["norm", "mlp", None, "attn_out"]


def test_an_unnamed_node_takes_the_category_of_its_operands():
    def node(name, op, *operands):
        result, *inputs = (Tensor(each, "f32", (1, 1, 1, 1), 4) for each in (name, *operands))
        return Operation(op, result, tuple(inputs))

    graph = [
        node("node_7", "MUL_MAT", "cache_k_l0 (view) (permuted)", "Qcur-0"),
        node("node_8", "SOFT_MAX", "node_7", "leaf_3"),
        node("node_9", "MUL_MAT", "blk.0.attn_output.weight", "node_8"),
        node("node_10", "FLASH_ATTN_EXT", "Qcur-0", "cache_k_l0"),
        node("node_11", "SCALE", "leaf_4"),
    ]
    assert categories(graph, {}) == ["attn", "attn", "attn_out", "flash_attn", None]
    assert categories(graph, {"node_8": None})[:3] == ["attn", None, "attn_out"]


def test_malformed_rules_are_refused():
    with pytest.raises(SpanfoldError, match="PATTERN=CATEGORY"):
        parse_rules(["ffn_*"])
    with pytest.raises(SpanfoldError, match="must map name patterns"):
        NodeProfiler(rules=[("ffn_*", "mlp")])
