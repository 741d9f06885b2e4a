import json
from math import isnan

import pytest

import spanfold
from spanfold.producers import dtypes, formulas
from tests.support import shared


def by_shape(relative):
    rows = spanfold.summary(spanfold.read(shared(relative)), "shape").to_pylist()
    return [row for row in rows if row["basis"] == "device"]


def test_bandwidth_agrees_with_tracelens():
    rows = by_shape("formats/kineto/traces/qwen-h100.json.gz")
    rows = [row for row in rows if row["shape"] == "[[16,16,559,64],[16,16,559,64],[]]"]
    expected = {"aten::copy_": 1251, "aten::add": 1579}
    assert {row["name"]: row["gb_per_s"] for row in rows} == pytest.approx(expected, abs=1)
    assert {row["flops"] for row in rows} == {None}


@pytest.mark.parametrize("name", ["attention-packed", "attention-window"])
def test_attention_whose_scores_are_not_recorded_has_no_rate(name):
    assert [row["tflop_per_s"] for row in by_shape(f"formats/misread/{name}.json")] == [None]


def test_scaled_and_grouped_products():
    assert [row["flops"] for row in by_shape("formats/misread/no-formula.json")] == [2 * 4096**3] * 4
    assert formulas.cost("aten::_grouped_mm", "[[96,32],[8,32,16],[8]]", {})[0] == 2 * 96 * 32 * 16
    assert formulas.cost("aten::_scaled_mm_v2", "[[96,32],[32,16],[[96,1]],[]]", {})[0] == 2 * 96 * 32 * 16


def test_quantized_flash_attention_has_its_window_further_on():
    shape, values = json.dumps([[2, 8, 8, 4]] * 3 + [[]] * 15), [""] * 8 + ["False"] + [""] * 9
    assert formulas.cost("aten::_flash_attention_forward", shape, {"Concrete Inputs": values})[0] == 16_384
    values[14] = "4"
    assert isnan(formulas.cost("aten::_flash_attention_forward", shape, {"Concrete Inputs": values})[0])


def test_bytes_are_those_of_the_tensors_that_torch_reads_and_gives(tmp_path):
    torch = pytest.importorskip("torch")
    aten, half, row = torch.ops.aten, torch.ones(6, 8).bfloat16(), torch.ones(8)
    whole, mask = torch.ones(6, 8, dtype=torch.int64), torch.ones(6, 1, dtype=torch.bool)
    calls = [
        (aten.add, half, row),
        (aten.mul, whole, half),
        (aten.sub, half, half.half()),
        (aten.div, whole, 2),
        (aten.pow, half, 2),
        (aten.gt, half, 0),
        (aten.log, whole),
        (aten.where, mask, half, half),
        (aten.add_, half, row),
        (aten._softmax, half, -1, False),
        (aten.sum, half, [-1]),
        (aten.amax, half, []),
        (aten.argmax, half, 0),
        (aten.all, mask),
    ]
    with torch.profiler.profile(record_shapes=True) as profiler:
        results = [op(*given) for op, *given in calls]
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    table = spanfold.read(tmp_path / "trace.json").table.to_pylist()
    rows = [each for each in table if each["role"] == "operator" and each["parent_id"] is None]
    found = [formulas.cost(each["name"], each["shape"], json.loads(each["args"]))[1] for each in rows]
    assert found == [
        sum(each.nbytes for each in (*given, result) if torch.is_tensor(each))
        for (_, *given), result in zip(calls, results, strict=True)
    ]


def test_a_copy_reads_an_expanded_tensor_once_and_by_its_own_type():
    args = {"Input type": ["float", "c10::Half", "Scalar"], "Input Strides": [[8, 1], [0, 1], []]}
    assert formulas.cost("aten::copy_", "[[6,8],[6,8],[]]", args)[1] == 48 * 4 + 8 * 2


def test_block_sizes_are_those_of_gguf():
    gguf = pytest.importorskip("gguf")
    for kind, (count, size) in gguf.GGML_QUANT_SIZES.items():
        found = dtypes.bytes_each(kind.name.lower().replace("_k", "_K"))
        assert isnan(found) or found == size / count, kind


Q4_K = 4096 * 14336 * 144 // 256
VECTORS = 4 * (4096 + 14336)
NODE = {"input_shapes": ["4096x14336x1x1", "4096x1x1x1"]}


@pytest.mark.parametrize(
    ("shape", "args"),
    [
        ("14336x1x1x1", NODE | {"input_types": ["q4_K", "f32"], "type": "f32"}),
        ("14336x1", NODE | {"types": "q4_K x f32 -> f32"}),
        ("m=14336 n=1 k=4096", {"type": "q4_K"}),
        ("type_a=q4_K,type_b=f32,m=14336,n=1,k=4096,bs=[1,1],nr=[1,1],per=[0,1,2,3],v=0", {}),
    ],
)
def test_a_ggml_weight_is_the_same_in_each_dialect(shape, args):
    assert formulas.weight("MUL_MAT", shape, args) == "q4_K 4096x14336"
    assert formulas.cost("MUL_MAT", shape, args) == (2 * 4096 * 14336, Q4_K + VECTORS)


def test_a_weight_without_a_type_has_no_bytes():
    assert formulas.weight("MUL_MAT", "m=14336 k=4096", {}) == "4096x14336"
    assert isnan(formulas.cost("MUL_MAT", "m=14336 k=4096", {})[1])
    assert formulas.weight("ADD", "4096x1", NODE) is None


def test_a_token_reads_only_the_experts_that_it_picks():
    shape, args = "m=14336 n=2 k=4096 n_expert=8", {"type": "q4_K"}
    assert formulas.weight("MUL_MAT_ID", shape, args) == "q4_K 4096x14336x8"
    assert formulas.cost("MUL_MAT_ID", shape, args)[1] == 2 * Q4_K + 4 * (4096 + 2 * 14336)
    assert isnan(formulas.cost("MUL_MAT_ID", f"{shape} batch=16", args)[1])
