import collections
import gzip
import json
from decimal import Decimal

import pytest

import spanfold
from spanfold.analysis.layerwise import module_summary
from spanfold.model.modules import OUTSIDE, PARAMETERS
from tests.analysis.layerwise.support import by_names, sample, trace
from tests.support import FIXTURES, shared

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")


def roles(profile):
    return collections.Counter(profile.table["role"].to_pylist())


def test_a_cpu_run_has_host_times():
    profile = spanfold.read(sample("cpu_with_stack.trace.json"))
    assert [roles(profile)[role] for role in ("module", "operator", "kernel")] == [26, 100, 0]
    rows = module_summary(profile).to_pylist()
    found = {row["name"]: (row["calls"], row["cpu_ns"]) for row in rows}
    assert [found[name] for name in ("Tiny", "Block", "MLP", "Linear")] == [
        (2, 1_373_970),
        (4, 1_278_617),
        (4, 345_053),
        (8, 207_609),
    ]
    assert {row["device_ns"] for row in rows} == {0}
    assert rows[1]["share"] == 1_278_617 / 1_373_970


def test_the_model_tree_has_the_calls_of_the_live_tree():
    live = json.loads(sample("cpu_with_stack.live_modules.json").read_text(), parse_float=Decimal)
    rows = spanfold.model_tree(spanfold.read(sample("cpu_with_stack.trace.json"))).to_pylist()
    assert len(rows) == 26
    assert [(row["name"], row["cpu_ns"]) for row in rows] == [
        (call["layerwise_name"].partition("(")[0], call["cpu_time_us"] * 1000) for call in live
    ]
    assert len({row["name"] for row in rows}) == 6


def test_parameter_shapes_give_vllms_names(tmp_path):
    live = json.loads(sample("cpu_with_stack.live_modules.json").read_text())
    events = json.loads(sample("cpu_with_stack.trace.json").read_text())["traceEvents"]
    for event in events:
        kind, _, number = event["name"].removeprefix("nn.Module: ").rpartition("_")
        if kind in ("Linear", "LayerNorm"):
            weight = [[64, 32], [32, 64]][int(number) % 2]
            shapes = {"weight": weight} if kind == "Linear" else {"weight": [32], "bias": [32]}
            event["args"][PARAMETERS] = {
                name: {"dtype": "float32", "shape": each} for name, each in shapes.items()
            }
    names = spanfold.model_tree(trace(tmp_path / "t.json", events))["name"].to_pylist()
    assert names == [call["layerwise_name"] for call in live]
    assert len(set(names)) == 7


def test_a_trace_without_stacks_is_all_outside():
    profile = spanfold.read(sample("cpu_no_stack.trace.json"))
    assert [roles(profile)[role] for role in ("module", "operator", "kernel")] == [0, 100, 0]
    with pytest.warns(spanfold.SpanfoldWarning, match="with_stack=True"):
        assert module_summary(profile)["name"].to_pylist() == [OUTSIDE]


def test_kernels_belong_to_the_module_that_launched_them():
    profile = spanfold.read(sample("gpu_prefill_constructed.trace.json"))
    rows = spanfold.model_tree(profile).to_pylist()
    work = [row for row in rows if row["role"] in ("kernel", "copy")]
    assert (len(work), sum(row["device_ns"] for row in work)) == (17, 186_750)
    assert [(row["name"], row["device_ns"]) for row in rows if row["depth"] == 0] == [
        ("TinyLM", 166_500),
        ("Sampler", 6_000),
        ("Sampler", 8_000),
        ("Prefetcher", 5_000),
        (OUTSIDE, 1_250),
    ]
    assert [row["device_ns"] for row in rows if row["name"] == "DecoderLayer"] == [79_000, 83_500]
    attention = by_names(module_summary(profile))["TinyLM", "DecoderLayer", "Attention"]
    assert (attention["device_ns"], attention["share"]) == (104_750, 104_750 / 186_750)
    assert sum(row["device_ns"] for row in work if not row["trace"]) == 43_750


def test_the_model_tree_agrees_with_vllms_builder():
    ours = spanfold.model_tree(spanfold.read(sample("gpu_prefill_constructed.trace.json"))).to_pylist()
    theirs = spanfold.model_tree(spanfold.read(sample("gpu_constructed.json"))).to_pylist()

    def compared(row):
        return row["depth"], row["name"].partition("(")[0], row["role"], row["cpu_ns"], row["device_ns"]

    assert list(map(compared, ours[:35])) == list(map(compared, theirs[:35]))
    assert [row["trace"] for row in ours[:35]] == [row["trace"] for row in theirs[:35]]


def test_a_graph_replay_has_each_kernels_own_time():
    rows = module_summary(spanfold.read(sample("gpu_decode_1_constructed.trace.json"))).to_pylist()
    assert [(row["depth"], row["calls"], row["device_ns"]) for row in rows] == [
        *[(0, 1, 42_000), (1, 2, 40_000), (1, 1, 2_000)],
        *[(0, 1, 3_000), (1, 1, 3_000)],
    ]
    assert (rows[0]["name"], rows[0]["share"]) == ("CUDAGraphRunner", 42 / 45)


@pytest.mark.parametrize("name", ["resnet-checkpointing", "vllm-cuda-graphs", "sglang-qwen3", "alexnet"])
def test_device_time_adds_up_to_the_traces(name):
    path = shared(f"formats/kineto/traces/{name}.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)["traceEvents"]
    work = [each["dur"] for each in events if each.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    profile = spanfold.read(path)
    for table in (module_summary(profile), spanfold.model_tree(profile)):
        rows = table.to_pylist()
        leaves = [row for row in rows if row["role"] in ("kernel", "copy")]
        assert sum(row["calls"] for row in leaves) == len(work)
        for part in (leaves, [row for row in rows if row["depth"] == 0]):
            assert sum(row["device_ns"] + row["backward_device_ns"] for row in part) == sum(work) * 1000


def test_real_backward_kernels_reach_their_modules():
    profile = spanfold.read(shared("formats/kineto/traces/resnet-checkpointing.json.gz"))
    rows = spanfold.model_tree(profile).to_pylist()
    owners = collections.defaultdict(set)
    for row in rows:
        if row["backward_device_ns"] and row["trace"]:
            step = row["trace"].rpartition("evaluate_function: ")[2]
            owners[step].add(rows[row["parent_id"]]["name"])
    assert owners["ConvolutionBackward0"] == {"Conv2d"}
    assert owners["MaxPool2DWithIndicesBackward0"] == {"MaxPool2d"}
    assert owners["AddmmBackward0"] == {"Linear"}
    # Recomputing adds no call: each step calls every convolution once.
    steps = sum(row["name"] == "ResNet" for row in rows)
    instances = {name for name in profile.table["name"].to_pylist() if name and "Module: Conv2d_" in name}
    assert sum(row["name"] == "Conv2d" for row in rows) == steps * len(instances)


def test_the_bundled_trace_has_its_models_shape():
    rows = by_names(spanfold.summary(spanfold.read(FIXTURES / "tiny-transformer.json.gz"), by="module"))
    linear = rows["TinyTransformer", "Block", "MLP", "Linear"]
    assert linear["calls"] == 2 * 2 * 2
    assert 0 < linear["backward_cpu_ns"] < rows["TinyTransformer", "Block", "MLP"]["backward_cpu_ns"]
