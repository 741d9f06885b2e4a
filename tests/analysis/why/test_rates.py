import gzip
import json
from math import isnan, prod

import pytest

import spanfold
from spanfold.producers import formulas
from tests.analysis.why.samples import TWO_RANKS, kineto, nsys_sql, sample
from tests.support import shared
from tests.traces import kernel, launch, profile_of, read_quietly, span

MM = {"Input Dims": [[100, 50], [50, 200]], "Input type": ["c10::Half", "c10::Half"]}


def rated(profile, basis=None):
    rows = spanfold.summary(profile, "shape").to_pylist()
    return [row for row in rows if row["flops"] and basis in (None, row["basis"])]


@pytest.mark.parametrize(
    ("name", "product", "attention"), [("qwen-h100", 610.67, 90.29), ("qwen-mi300", 466.82, 61.43)]
)
def test_real_traces_agree_with_tracelens(name, product, attention):
    rows = rated(kineto(name))
    assert {row["basis"] for row in rows} == {"device"}
    [mm] = (row for row in rows if row["shape"] == "[[8944,1024],[1024,2816]]")
    [flash] = (row for row in rows if row["name"] == "aten::_flash_attention_forward")
    # TraceLens takes the mean of the calls' rates, which is a little above the rate of all calls together.
    assert (mm["tflop_per_s"], flash["tflop_per_s"]) == pytest.approx((product, attention), rel=5e-3)


def test_the_time_is_that_of_all_the_calls_device_work(tmp_path):
    events = [
        span("aten::mm", 0, 50, cat="cpu_op", args=MM),
        span("aten::copy_", 5, 10, cat="cpu_op"),
        span("aten::mm", 100, 50, cat="cpu_op", args=MM),  # its kernel was not recorded
        *(launch("cudaLaunchKernel", at, 1, at) for at in (6, 20, 110)),
        kernel("copy", 30, 1, 6),
        kernel("gemm", 40, 3, 20),
    ]
    [row] = rated(profile_of(tmp_path, events))
    assert (row["basis"], row["flops"], row["tflop_per_s"]) == ("device", 2e6, 0.5)
    assert row["gb_per_s"] == 2 * (5000 + 10_000 + 20_000) / 4000


@pytest.mark.parametrize(("devices", "rates"), [([], [0.04]), ([{"id": 0}], [])])
def test_host_time_gives_a_rate_only_with_no_sign_of_a_device(tmp_path, devices, rates):
    profile = profile_of(tmp_path, [span("aten::mm", 0, 50, cat="cpu_op", args=MM)], deviceProperties=devices)
    assert [row["tflop_per_s"] for row in rated(profile)] == rates


@pytest.mark.parametrize(
    "shape", ["[]", "[[2,3],[4,5]]", '[["a",3],[3,5]]', "[[[2],3],[3,5]]", "{}", "7", "["]
)
def test_shapes_that_do_not_fit_have_no_count(shape):
    assert str(formulas.cost("aten::mm", shape, {})) == "(nan, nan)"


def test_with_no_shapes_there_is_no_rate():
    assert not rated(sample(TWO_RANKS))


def test_nsys_agrees_with_sql_once_its_ranges_have_sizes(tmp_path):
    # No real export has shapes, so they are added as emit_nvtx(record_shapes=True) writes them.
    change = """
    update NVTX_EVENTS set text = text || ', sizes = [[64], [32, 16], [16, 64], [], []]'
    where text like 'aten::addmm,%'
    """
    query = """
    select count(distinct range.rowid), sum(kernel.end - kernel.start) from NVTX_EVENTS range
    cross join CUPTI_ACTIVITY_KIND_RUNTIME call
      on call.globalTid = range.globalTid and call.start between range.start and range.end
    cross join (
      select start, end, correlationId, globalPid from CUPTI_ACTIVITY_KIND_KERNEL
      union all select start, end, correlationId, globalPid from CUPTI_ACTIVITY_KIND_MEMSET) kernel
      on kernel.correlationId = call.correlationId and kernel.globalPid >> 24 = call.globalTid >> 24
    where range.text like 'aten::addmm,%'
    """
    [(calls, time)] = nsys_sql(tmp_path, TWO_RANKS, query, change)
    [row] = rated(read_quietly(tmp_path / "export.sqlite"))
    assert (row["flops"], row["gb_per_s"]) == (calls * 2 * 32 * 16 * 64, None)
    assert row["tflop_per_s"] == pytest.approx(row["flops"] / time / 1000)


def test_counts_agree_with_torchs_own_counter():
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    functional, ones = torch.nn.functional, torch.ones

    def run():
        image = ones(2, 4, 17, 13, requires_grad=True)
        weight = ones(6, 2, 3, 5, requires_grad=True)
        functional.conv2d(image, weight, None, (2, 1), (1, 2), (1, 2), 2)
        functional.conv2d(image, ones(6, 4, 3, 3, requires_grad=True), None, 2).sum().backward()
        functional.conv_transpose2d(image, ones(4, 3, 2, 2), stride=2)
        functional.linear(ones(3, 5, 7), ones(11, 7), ones(11))
        torch.bmm(ones(3, 5, 7), ones(3, 7, 2))
        torch.mm(ones(5, 7), ones(7, 2))

    with FlopCounterMode(display=False) as counter:
        run()
    with torch.profiler.profile(record_shapes=True) as profiler:
        run()
    rows = rated(spanfold.read(profiler))
    theirs = {f"aten::{op.__name__}": count for op, count in counter.get_flop_counts()["Global"].items()}
    assert len(theirs) == 5
    assert {name: sum(row["flops"] for row in rows if row["name"] == name) for name in theirs} == theirs


def test_attention_formulas_read_the_input_that_torch_calls_causal():
    torch = pytest.importorskip("torch")
    for name in (each for each in formulas.FORMULAS if each.startswith("aten::") and "attention" in each):
        inputs = [each.name for each in getattr(torch.ops.aten, name[6:]).default._schema.arguments]

        def count(name=name, inputs=inputs, tensor=None, **given):
            tensors = ("grad_out", "grad_out_", "query", "key", "value", tensor)
            shape = json.dumps([[2, 8, 8, 4] if each in tensors else [] for each in inputs])
            values = [given.get(each, "" if "window" in each else "0") for each in inputs]
            return formulas.cost(name, shape, {"Concrete Inputs": values})[0]

        full = 4 * 2 * 8 * 8 * 8 * 4 * (2.5 if "backward" in name else 1)
        assert (count(), count(is_causal="True", custom_mask_type="1")) == (full, full / 2), name
        for window in {"window_size_left", "window_size"}.intersection(inputs):
            assert isnan(count(**{window: "4"})), name
        if "scaled_dot_product" not in name:
            for offsets in {"cu_seqlens_q", "cum_seq_q", "seqused_k", "seqlen_k"}.intersection(inputs):
                assert isnan(count(tensor=offsets)), name


def test_tpu_operations_have_their_own_counts_but_for_those_in_the_background():
    rows = spanfold.summary(sample("formats/xplane/samples/jax-tpu-v6e.xplane.pb.gz"), "shape").to_pylist()
    [broadcast] = (row for row in rows if row["name"] == "broadcast")
    assert broadcast["gb_per_s"] == 4 * 5 * 1024 * 1024 * 256 / broadcast["total"]
    assert {row["gb_per_s"] for row in rows if row["name"] in ("copy-start", "copy-done")} == {None}


def test_onnx_runtime_products_with_packed_weights():
    args = {"output_type_shape": [{"float": [2, 8, 64]}]}
    assert formulas.cost("MatMul", '[{"float":[2,8,256]}]', args) == (
        2 * 16 * 64 * 256,
        4 * (4096 + 16_384 + 1024),
    )
    args = {"output_type_shape": [{"float": [8, 64]}]}
    assert formulas.cost("Gemm", '[{"float":[256,8]},{"float":[64]}]', args)[0] == 2 * 8 * 64 * 256


def test_onnx_runtime_convolutions():
    relative = "formats/ort/samples/squeezenet-1.32.json.gz"
    events = json.loads(gzip.decompress(shared(relative).read_bytes()))
    calls = [each["args"] for each in events if each["args"].get("op_name") == "Conv"]
    shapes = [(each["output_type_shape"][0]["float"], each["input_type_shape"][1]["float"]) for each in calls]
    expected = sum(2 * prod(output) * prod(weight[1:]) for output, weight in shapes)
    assert sum(row["flops"] for row in rated(sample(relative))) == expected


def test_ggml_products_and_qnn_macs():
    [head] = (
        row
        for row in rated(sample("formats/ggml/samples/hexagon_v4_real.log"))
        if row["shape"].endswith("2048x128000") and row["unit"] == "ns"
    )
    assert head["flops"] == 2 * 2048 * 128_000 * head["calls"]
    vulkan = {
        row["shape"]: row["tflop_per_s"]
        for row in rated(sample("formats/ggml/samples/vulkan_v4_conv_real.log"))
    }
    assert vulkan[next(shape for shape in vulkan if shape.endswith("68x2048"))] == pytest.approx(0.190585)

    relative = "formats/qnn/samples/layers_constructed.json"
    layers = json.loads(shared(relative).read_text())["layers"].values()
    rows = rated(sample(relative))
    assert sum(row["flops"] for row in rows) == sum(2 * each["macs"] for each in layers if each["latency"])
    assert all(row["flop_per_cycle"] and row["tflop_per_s"] is None for row in rows)


@pytest.mark.parametrize(
    ("op", "shape", "dtype"),
    [
        ("aten::mm", "[[-1,-1],[-1,4]]", "float"),
        ("aten::mm", "[[4,4],[4,4]]", "c10::complex<float>"),
        ("aten::_scaled_mm", "[[4,4],[4,4]]", "c10::Float4_e2m1fn_x2"),
        ("aten::conv2d", "[[1,3,2,2],[8,3,7,7]]", "float"),
    ],
)
def test_no_count_where_the_formula_does_not_hold(op, shape, dtype):
    args = {"Input type": [dtype] * 2, "Concrete Inputs": ["", "", "", "[1, 1]", "[0, 0]", "[1, 1]", "1"]}
    assert all(map(isnan, formulas.cost(op, shape, args)))
