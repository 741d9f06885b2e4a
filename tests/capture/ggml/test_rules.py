import pytest

from spanfold.capture.ggml import NodeProfiler
from spanfold.capture.ggml.rules import category_of, parse_rules
from spanfold.errors import SpanfoldError


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("dflash_kv_fused_target", "fused_target"),
        ("dflash_kv_v_store-3", "v_store"),
        ("Qcur-0 (view) (permuted)", "qcur"),
        ("qcur-0", None),
        ("Kcur-1", None),
        ("Kcur_noise-1", "k_draft"),
        ("Vcur_ctx_cache-1", "v_ctx_view"),
        ("dflash_main_k_perm_cont-2", "k_perm_cont"),
        ("flash_attn", "flash_attn"),
        ("flash_attn-7", "flash_attn"),
        ("flash_attn_reshaped-7", None),
        ("flash_attn_ext", None),
        ("kqv_out-0", "attn_out"),
        ("ffn_out-0", "ffn"),
        ("result_output_rows", "result_rows"),
        ("result_norm", "result_norm"),
        ("result_output", "result"),
        ("output-1", "result"),
        ("output_norm", None),
    ],
)
def test_dflash_rules(name, category):
    assert category_of(name, {}) == category


def test_the_users_rules_come_first_and_in_order():
    rules = parse_rules(["ffn_norm* = norm", "ffn_*=mlp", "Qcur*="])
    names = ["ffn_norm-0", "ffn_out-0", "Qcur-0", "kqv_out-0"]
    assert [category_of(name, rules) for name in names] == ["norm", "mlp", None, "attn_out"]


def test_malformed_rules_are_refused():
    with pytest.raises(SpanfoldError, match="PATTERN=CATEGORY"):
        parse_rules(["ffn_*"])
    with pytest.raises(SpanfoldError, match="must map name patterns"):
        NodeProfiler(rules=[("ffn_*", "mlp")])
