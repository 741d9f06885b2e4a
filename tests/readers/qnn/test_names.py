import collections
import json

import pytest

import spanfold
from spanfold.readers.qnn.names import layer_of
from spanfold.readers.qnn.op_types import op_type
from tests.support import shared


@pytest.mark.parametrize(
    ("name", "op", "layer"),
    [
        ("/model/layers.7/mlp/up_proj/MatMul", "MatMul", 7),
        ("_model_layers_7_input_layernorm_Mul_1", "Mul", 7),
        ("/encoder/block.3/layer.0/Softmax", "Softmax", 3),
        ("/transformer/h.11/attn/Trilu_2", "Trilu", 11),
        ("/pooler/GlobalAveragePool_token_325_2", "GlobalAveragePool", None),
        ("pixel_values_QuantizeLinear_3", "QuantizeLinear", None),
        ("node_layer_norm_4", "LayerNormalization", None),
        ("node_max_pool2d", "MaxPool", None),
        ("MatMul_0_pre_reshape", "Reshape", None),
        ("Reshape_post_Gather_562", "Reshape", None),
        ("onnx_Add_576_nsc", "Transpose", None),
        ("input_mean", None, None),
        ("OpId_41", None, None),
    ],
)
def test_what_a_name_says(name, op, layer):
    assert (op_type(name), layer_of(name)) == (op, layer)


def test_resnet50_has_53_convolutions_and_16_blocks():
    rows = spanfold.read(shared("formats/qnn/samples/ort_resnet50.csv")).table.to_pylist()
    nodes = [row for row in rows if row["role"] == "operator" and row["step"] == 1]
    ops = collections.Counter(row["op"] for row in nodes)
    assert (ops["Conv"], ops["Add"], ops["Gemm"], ops[None]) == (53, 16, 1, 0)
    assert [row["layer"] for row in nodes if row["op"] == "Add"] == list(range(16))


@pytest.mark.parametrize(("unit", "basis"), [("DSP", "device"), ("UNSPECIFIED", "wall"), (None, "wall")])
def test_an_unknown_compute_unit_warns(tmp_path, unit, basis):
    path = tmp_path / "job.json"
    path.write_text(
        json.dumps({"execution_detail": [{"name": "a", "compute_unit": unit, "execution_time": 5}]})
    )
    with pytest.warns(spanfold.SpanfoldWarning, match=f"compute unit '{unit or 'UNSPECIFIED'}'"):
        assert set(spanfold.read(path).table["basis"].to_pylist()) == {basis}


@pytest.mark.parametrize("start", ["Execute Stat", "Number of HVX", "RPC (execute)"])
def test_a_report_without_its_opening_lines(tmp_path, start):
    whole = shared("formats/qnn/samples/viewer_htp_matmul8_v2.45.txt").read_text()
    path = tmp_path / "excerpt.txt"
    path.write_text(whole[whole.index(start, whole.index("Execute Stat 1")) :])
    rows = spanfold.read(path, strict=True).table.to_pylist()
    assert [row["duration_ns"] for row in rows if row["name"] == "EXECUTE"] == [
        3_907_000,
        2_467_000,
        2_412_000,
    ]
