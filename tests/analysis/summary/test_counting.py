import json

import pytest

import spanfold
from tests.analysis.summary.traces import column, span, steps_of, trace
from tests.support import FIXTURES, shared

KT = "formats/kt/samples/lora_tp2.json"


def test_a_call_is_all_that_it_launched(tmp_path):
    fill = [
        span("cuda_runtime", "cudaMemsetAsync", 6, 1, correlation=9),
        span("gpu_memcpy", "fill", 500, 4, correlation=9),
    ]
    table = spanfold.summary(trace(tmp_path, [*steps_of([30, 32]), *fill]), "op")
    found = [column(table, name, basis="device")["aten::mm"] for name in ("calls", "mean", "p50", "p99")]
    assert found == [2, 33_000, 32_000, 34_000]


def test_work_keeps_its_operator_when_the_host_is_cut_away(tmp_path):
    table = spanfold.summary(spanfold.cut(trace(tmp_path, steps_of([30, 32])), categories="kernel"), "op")
    assert (column(table, "self"), column(table, "calls")) == ({"aten::mm": 62_000}, {"aten::mm": None})


def test_stages_of_one_category_see_the_same_tokens():
    table = spanfold.summary(spanfold.read(shared(KT)), "category")
    assert round(column(table, "per_token", lane="tp.0", relation="part")["tp.0"] / 1000) == 49


def test_lanes_are_compared_with_their_mean():
    builder = spanfold.Builder("mine")
    waiting = builder.total("compute", 100)
    for lane, ns in (("tp.0", 60), ("tp.1", 100)):
        builder.total("gemm", ns - 10, parent=builder.total(lane, ns, parent=waiting, relation="parallel"))
    table = spanfold.summary(builder.build(), "lane")
    assert column(table, "over_mean") == {"tp.0": -0.25, "tp.1": 0.25}
    assert (column(table, "stage")["tp.1"], column(table, "stage_over_mean")["tp.1"]) == ("gemm", 20)


def test_a_token_that_finds_no_layers_is_doubted():
    profile = spanfold.read(shared("formats/kineto/traces/vllm-cuda-graphs.json.gz"))
    with pytest.warns(spanfold.SpanfoldWarning) as caught:
        spanfold.summary(profile, "layer", layer_token="GraphModule_")
    assert any("in layer 0, so its numbers are probably not layers" in str(each.message) for each in caught)


def test_parameters_macs_and_members_of_groups():
    path = FIXTURES / "qnn/layers.json"
    layers = json.loads(path.read_text(encoding="utf-8"))["layers"].values()
    table = spanfold.summary(spanfold.read(path), "group", groups={"all": ["attention", "head"]})
    for name in ("params", "macs"):
        assert column(table, name, unit="cycles")["all"] == sum(each[name] for each in layers)
    assert column(table, "members", unit="cycles")["all"] == "attention, head"


def test_the_suffixes_of_layers_merge_in_the_default_tree_and_diff():
    builder = spanfold.Builder("mine")
    for name, layer in (("Qcur-0", 0), ("Qcur-1", 1), ("Qcur-1 (view)", 1), ("int-8", None)):
        builder.total(name, 5, role="operator", layer=layer)
    profile, merged = builder.build(), {"Qcur-*": 10, "Qcur-* (view)": 5, "int-8": 5}
    assert (
        column(spanfold.summary(profile), "total")
        == column(spanfold.diff(profile, profile), "base")
        == merged
    )
    assert len(spanfold.diff(profile, profile, "name")) == 4


def test_the_slowest_rank_of_a_collective_is_the_one_that_does_not_wait(tmp_path):
    ranks = [
        trace(
            tmp_path,
            [span("kernel", "sgemm", 0, work), span("kernel", "ncclKernel_AllReduce", work, 100 - work)],
            rank,
        )
        for rank, work in enumerate([20, 90])
    ]
    table = spanfold.summary(spanfold.merge(ranks), "name")
    assert column(table, "slowest_rank") == {"sgemm": 1, "ncclKernel_AllReduce": 1}
    assert column(table, "waited_for") == {"sgemm": False, "ncclKernel_AllReduce": True}


def test_percentiles_are_exact_at_any_size():
    builder, lengths = (
        spanfold.Builder("mine"),
        {"short": range(1, 201), "long": [3, 2**62, 2**61, 2**62 - 1024]},
    )
    for name, each in lengths.items():
        for place, length in enumerate(each):
            builder.span(name, 0, length, thread=f"{name} {place}")
    table = spanfold.summary(builder.build(), "name")
    assert column(table, "p50") == {"short": 100, "long": 2**61}
    assert column(table, "p99") == {"short": 198, "long": 2**62}
