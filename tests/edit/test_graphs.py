import json
import warnings
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import spanfold
from tests.support import cli, shared
from tests.traces import kernel, launch, profile_of, read_quietly, span

DECODE = "formats/graphs/samples/vllm-decode"


def captured(start, calls, size=None, named=True):
    """One graph, from each call's (kernel, operator, rows of its shape, module)."""
    events = [
        launch("cudaStreamBeginCapture", start + 1, 1, start),
        launch("cudaStreamEndCapture", start + 98, 1, start + 98),
    ]
    if size:
        events.append(span(f"capture_{size}_FULL", start, 100, cat="user_annotation"))
    for place, (name, op, rows, module) in enumerate(calls):
        at = start + 5 + 10 * place
        call = launch("cudaMemsetAsync" if name == "Memset" else "cudaLaunchKernel", at + 2, 1, at)
        call["args"] |= {"kernel": name} if named and name != "Memset" else {}
        args = {"Input Dims": [[rows, 4], [4, 2]], "Input type": ["float", "float"]}
        events += [
            span(f"nn.Module: {module}", at, 9, cat="python_function"),
            span(op, at + 1, 7, cat="cpu_op", args=args),
            call,
        ]
    return events


def replayed(*graphs, batch=None, streams=1):
    name = f"step[DECODE bs={batch}]" if batch else "serve"
    events = [span(name, 0, 1000, cat="user_annotation")]
    for number, names in enumerate(graphs, 1):
        events.append(launch("cudaGraphLaunch", 100 * number, 1, number))
        for place, each in enumerate(names):
            category = "gpu_memset" if each == "Memset" else "kernel"
            events.append(
                kernel(
                    each,
                    100 * number + 10 * place + 5,
                    place + 1,
                    number,
                    cat=category,
                    tid=7 + place % streams,
                )
            )
    return events


def joined(folder, replay, capture):
    """The joined profile, and the text of its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        profile = spanfold.join_capture(profile_of(folder, replay), profile_of(folder, capture))
    return profile, " ".join(str(each.message) for each in caught)


def work(profile, column="launch_op"):
    return [row[column] for row in profile.table.to_pylist() if row["role"] in ("kernel", "copy")]


def model(rows=8):
    return [
        ("a", "aten::mm", rows, "Block_0"),
        ("Memset", "aten::zero_", rows, "Block_1"),
        ("b", "aten::add", rows, "Block_1"),
    ]


def test_kernels_get_operators_modules_and_layers(tmp_path):
    profile, said = joined(tmp_path, replayed(*[["a", "Memset", "b"]] * 2), captured(0, model()))
    assert (work(profile), said) == (["aten::mm", "aten::zero_", "aten::add"] * 2, "")
    layers = spanfold.summary(profile, "layer", layer_token="Block_").to_pylist()
    assert {row["name"]: row["total"] for row in layers if row["basis"] == "device"} == {
        "layer 0": 2000,
        "layer 1": 10_000,
    }
    [block] = (row for row in spanfold.summary(profile, "module").to_pylist() if row["role"] == "module")
    assert (block["name"], block["calls"], block["device_ns"]) == ("Block", 6, 12_000)
    [mm] = (row for row in spanfold.summary(profile, "shape").to_pylist() if row["name"] == "aten::mm")
    assert (mm["calls"], mm["flops"], mm["gb_per_s"]) == (2, 2 * 2 * 8 * 4 * 2, 4 * (32 + 8 + 16) / 1000)


def test_the_layers_of_a_capture_are_stored_on_the_kernels(tmp_path):
    table = profile_of(tmp_path, captured(0, model())).table
    layers = [
        {"nn.Module: Block_0": 4, "nn.Module: Block_1": 5}.get(name) for name in table["name"].to_pylist()
    ]
    table = table.set_column(table.schema.get_field_index("layer"), "layer", pa.array(layers, pa.int64()))
    pq.write_table(table, tmp_path / "capture.parquet")
    replay = profile_of(tmp_path, replayed(["a", "Memset", "b"]))
    spanfold.join_capture(replay, read_quietly(tmp_path / "capture.parquet")).write(tmp_path / "out.spanfold")
    assert work(spanfold.read(tmp_path / "out.spanfold"), "layer") == [4, 5, 5]


def test_calls_without_kernel_names_are_checked_by_kind_and_it_says_so(tmp_path):
    replay = replayed(["x", "Memset", "y"], ["x", "y", "Memset"])
    profile, said = joined(tmp_path, replay, captured(0, model(), named=False))
    assert work(profile) == ["aten::mm", "aten::zero_", "aten::add", None, None, None]
    assert "only counts and kinds" in said
    assert "3 kernels and copies in 1 of 2 graph launches (50.0% of their time) were not paired" in said


@pytest.mark.parametrize(("batch", "rows"), [(8, 8), (16, 16), (9, None), (3, None), (None, None)])
def test_only_a_graph_of_the_batch_s_own_size_gives_shapes(tmp_path, batch, rows):
    capture = captured(0, model(16), 16) + captured(200, model(8), 8)
    profile, said = joined(tmp_path, replayed(["a", "Memset", "b"], batch=batch), capture)
    assert work(profile) == ["aten::mm", "aten::zero_", "aten::add"]
    assert work(profile, "launch_shape") == [rows and f"[[{rows},4],[4,2]]"] * 3
    assert ("no shapes" in said) == (rows is None)
    assert any(spanfold.summary(profile, "shape")["flops"].to_pylist()) == (rows is not None)


def test_a_batch_larger_than_any_graph_is_not_paired(tmp_path):
    profile, said = joined(tmp_path, replayed(["a", "Memset", "b"], batch=17), captured(0, model(16), 16))
    assert work(profile) == [None] * 3 and "not paired" in said


def numbered(kernels):
    return [(name, f"op{place}", 8, "Block_0") for place, name in enumerate(kernels)]


@pytest.mark.parametrize("streams", [1, 2])
@pytest.mark.parametrize(
    ("ran", "ops"),
    [("abbd", ["op0", "op1", "op2", "op4"]), ("abcd", ["op0", None, "op3", "op4"]), ("abd", [None] * 3)],
)
def test_a_replay_that_lacks_one_kernel(tmp_path, ran, ops, streams):
    profile, said = joined(tmp_path, replayed(ran, streams=streams), captured(0, numbered("abbcd")))
    assert work(profile) == ops
    assert ("is missing from its graph's launch" in said) == any(ops)


def test_a_whole_replay_names_the_kernels_for_one_that_lacks_one(tmp_path):
    profile, _ = joined(tmp_path, replayed("abc", "ac"), captured(0, numbered("abc"), named=False))
    assert work(profile) == ["op0", "op1", "op2", "op0", "op2"]


@pytest.mark.filterwarnings("ignore:a captured kernel or copy is missing")
def test_a_real_replay_less_one_kernel_pairs_the_others_as_before(tmp_path):
    replay, capture = (read_quietly(shared(f"{DECODE}{end}.json.gz")) for end in ("", "-capture"))
    whole = [
        row for row in spanfold.join_capture(replay, capture).table.to_pylist() if row["role"] == "kernel"
    ]
    lost = [row for row in whole if row["launch_op"] == "aten::addmm"][30]
    pq.write_table(replay.table.filter(pc.field("id") != lost["id"]), tmp_path / "less.parquet")
    rows = spanfold.join_capture(read_quietly(tmp_path / "less.parquet"), capture).table.to_pylist()
    assert [row["extra"] for row in rows if row["role"] == "kernel"] == [
        row["extra"] for row in whole if row is not lost
    ]


@pytest.mark.parametrize(("launches", "ops"), [(2, ["first", "second"]), (3, [None] * 3)])
def test_alike_graphs_of_one_pass_replay_in_order(tmp_path, launches, ops):
    capture = [span("capture_8_PIECEWISE", 0, 1000, cat="user_annotation")]
    capture += captured(100, [("a", "first", 8, "Block_0")]) + captured(300, [("a", "second", 8, "Block_1")])
    assert work(joined(tmp_path, replayed(*[["a"]] * launches, batch=8), capture)[0]) == ops


@pytest.mark.parametrize(
    ("streams", "named", "ops"),
    [(2, True, ["aten::add", "aten::mm", "aten::zero_"]), (2, False, [None] * 3), (1, True, [None] * 3)],
)
def test_work_out_of_order_is_paired_only_by_name_and_across_streams(tmp_path, streams, named, ops):
    replay = replayed(["b", "a", "Memset"], streams=streams)
    assert work(joined(tmp_path, replay, captured(0, model(), named=named))[0]) == ops


def test_a_trace_with_no_captured_graph_is_refused(tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match="StreamBeginCapture"):
        joined(tmp_path, replayed(["a"]), replayed(["a"]))


def test_a_folder_whose_file_names_give_the_sizes(tmp_path):
    (tmp_path / "graphs").mkdir()
    for size in (4, 8):
        (tmp_path / f"graphs/bs_{size}_rank0.json").write_text(
            json.dumps({"traceEvents": captured(0, model(size))})
        )
    profile_of(tmp_path, replayed(["a", "Memset", "b"], batch=8))
    result = cli("summary", tmp_path / "trace.json", "--capture", tmp_path / "graphs", "--by", "shape")
    assert "aten::mm [[8,4],[4,2]]" in result.stdout, result.stderr


def test_a_stored_profile_keeps_a_real_pairing(tmp_path):
    replay, out = shared(f"{DECODE}.json.gz"), tmp_path / "joined.parquet"
    result = cli("convert", replay, "--capture", shared(f"{DECODE}-capture.json.gz"), "-o", out)
    assert result.returncode == 0, result.stderr
    profile, filled = spanfold.read(out), ["launch_op", "launch_shape", "extra"]
    assert profile.table.drop_columns(filled) == read_quietly(replay).table.drop_columns(filled)

    paired = [row for row in profile.table.to_pylist() if "captured" in (row["extra"] or "")]
    assert (len(paired), sum(row["duration_ns"] for row in paired)) == (421, 10_388_482)
    pieces = Counter(row["launch_op"] for row in paired)
    times = {
        row["name"]: row["total"]
        for row in spanfold.summary(profile, "op").to_pylist()
        if row["basis"] == "device"
    }
    expected = {
        "vllm::moe_forward": (72, 7_171_530),
        "aten::addmm": (72, 953_882),
        "vllm::unified_attention_with_output": (36, 724_360),
    }
    assert {name: (pieces[name], times[name]) for name in expected} == expected
    modules = {row["name"]: row["device_ns"] for row in spanfold.summary(profile, "module").to_pylist()}
    assert modules["GptOssForCausalLM"] == 10_388_482


def test_25_real_graphs_for_25_launches_and_no_layers_from_graph_modules():
    replay = read_quietly(shared("formats/kineto/traces/vllm-cuda-graphs.json.gz"))
    capture = read_quietly(shared("formats/graphs/samples/vllm-cuda-graphs-capture.json.gz"))
    rows = spanfold.join_capture(replay, capture).table.to_pylist()
    launches = {row["id"] for row in rows if row["name"] == "hipGraphLaunch" and row["kind"] == "span"}
    inside = [row for row in rows if row["launch_id"] in launches]
    assert (len(launches), len(inside)) == (25, 4 + 23 * 15 + 12)
    assert all(row["launch_op"] and row["layer"] is None for row in inside)
    operators = [
        json.loads(row["extra"])["captured"]["operator"]
        for row in inside
        if row["launch_op"] == "aten::addmm"
    ]
    assert operators == sorted(set(operators))


@pytest.mark.parametrize("by", [(), ("--by", "op"), ("--by", "module")])
def test_without_a_capture_it_says_that_one_is_missing(by):
    result = cli("summary", shared(f"{DECODE}.json.gz"), *by)
    assert "--capture FILE" in result.stdout + result.stderr


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffixes", [["json"], ["pftrace", "json"]])
def test_a_pairing_survives_viewers_formats(tmp_path, suffixes):
    replay, capture = (read_quietly(shared(f"{DECODE}{end}.json.gz")) for end in ("", "-capture"))
    profile = first = spanfold.join_capture(replay, capture)
    for suffix in suffixes:
        profile.write(tmp_path / f"out.{suffix}")
        profile = read_quietly(tmp_path / f"out.{suffix}")
        for column in ("launch_op", "launch_shape"):
            assert work(profile, column) == work(first, column)
        for by, name in (("op", "vllm::moe_forward"), ("module", "GptOssForCausalLM")):
            found, expected = (spanfold.summary(each, by).to_pylist() for each in (profile, first))
            assert [row for row in found if row["name"] == name] == [r for r in expected if r["name"] == name]


@pytest.mark.parametrize("command", ["summary", "convert"])
def test_strict_refuses_work_that_the_capture_does_not_pair(tmp_path, command):
    replay = shared("formats/graphs/samples/vllm-decode.json.gz")
    stored = tmp_path / "capture.json"
    stored.write_text(json.dumps(captured(0, model())))
    output = ["-o", tmp_path / "out.parquet"] * (command == "convert")
    result = cli(command, replay, "--capture", stored, "--strict", *output)
    assert result.returncode == 2
    assert "were not paired" in result.stderr and "strict mode" in result.stderr
    assert not (tmp_path / "out.parquet").exists()
