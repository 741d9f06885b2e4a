import pytest

import spanfold
from tests.analysis.summary.traces import column, span, trace, training_step
from tests.support import shared


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "communication"),
        ("void pytorch_flash::flash_fwd_kernel<Traits>(Params)", "attention"),
        ("FLASH_ATTN_EXT", "attention"),
        ("Cijk_Alik_Bljk_BBS_BH", "matmul"),
        ("MUL_MAT f16 m=128", "matmul"),
        ("FullyConnected", "matmul"),
        ("q::ConvLayer_s1.opt", "matmul"),
        ("q::ConvLayer.opt.weights_to_vtcm", "copy"),
        ("MUL_MAT_ID", "MLP/MoE"),
        ("forward.gate_up_base", "MLP/MoE"),
        ("RMS_NORM", "norm"),
        ("attn_norm-3", "norm"),
        ("ffn_norm", "norm"),
        ("post_attention_layernorm", "norm"),
        ("forward.input_pack", "copy"),
        ("fill", "other"),
    ],
)
def test_built_in_groups(tmp_path, name, group):
    assert spanfold.summary(trace(tmp_path, [span("kernel", name, 0, 5)]), "group")["name"].to_pylist() == [
        group
    ]


def test_a_kernel_that_no_rule_names_takes_its_operators_group(tmp_path):
    table = spanfold.summary(trace(tmp_path, training_step()), "group")
    expected = {"matmul": 40_000, "communication": 25_000, "copy": 20_000, "norm": 10_000}
    assert column(table, "self", basis="device") == expected


def test_qnn_groups_with_others_and_empty_groups():
    profile = spanfold.read(shared("formats/qnn/samples/layers_constructed.json"))
    table = spanfold.summary(
        profile, "group", groups=shared("formats/qnn/samples/layers_groups_constructed.json")
    )
    expected = {"others": 30_500, "MLP": 27_000, "Attention": 19_500, "Norm": 3000}
    assert column(table, "self", unit="cycles") == expected
    table = spanfold.summary(profile, "group", groups={"none": ["absent"]})
    assert column(table, "self", unit="cycles") == {"others": 80_000, "none": 0}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_star_is_special_in_a_rule_file(tmp_path, encoding):
    profile = trace(tmp_path, [span("kernel", "Größe[1] (a+b)", 0, 5), span("kernel", "größe1 a", 9, 2)])
    (tmp_path / "rules.toml").write_text('mine = ["größe[1] (*"]\r\n', encoding=encoding)
    table = spanfold.summary(profile, "group", groups=tmp_path / "rules.toml")
    assert column(table, "self") == {"mine": 5000, "others": 2000}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "a = 1", "list of patterns"),
        ("a.json", "{", "list of patterns"),
        ("a.csv", "x,y", "columns"),
    ],
)
def test_a_bad_rule_file_is_refused(tmp_path, name, text, cause):
    profile = trace(tmp_path, training_step())
    (tmp_path / name).write_text(text)
    with pytest.raises(spanfold.SpanfoldError, match=cause):
        spanfold.summary(profile, "group", groups=tmp_path / name)
