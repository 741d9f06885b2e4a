"""pprof and folded stacks, against their inputs and the real `go tool pprof`."""

import gzip
import re
import shutil
import subprocess
from collections import Counter

import pytest

import spanfold
from spanfold import SpanfoldError, SpanfoldWarning
from spanfold.model.tree import Node, TreeBuilder
from spanfold.writers import stacks
from tests.edit.cut.inputs import launch, span, trace
from tests.support import FIXTURES, shared


@pytest.fixture
def small(tmp_path):
    events = [
        span("ProfilerStep#1", 0, 100, "user_annotation"),
        span("aten::mm", 10, 30),
        *launch(1, 20, delay=110, dur=50),
        span("ProfilerStep#2", 100, 100, "user_annotation"),
        span("aten::mm", 110, 20),
        *launch(2, 120, delay=-115, dur=7),  # on a device whose clock is behind
        span("attention", 129, 52, "gpu_user_annotation", 0, 7),
        span("void fill<float>(int)", 300, 4, "kernel", 0, 7),
        span("void fill<int>(int)", 310, 5, "kernel", 0, 7),
    ]
    return trace(tmp_path / "small.json", events)


def totals(*children, producer="test"):
    builder = TreeBuilder(producer)
    builder.add(Node("root", 100, list(children)), builder.track("p", "t"))
    return builder.finish(producer, producer, "")


def folded(profile, folder, measure=None):
    profile.write(folder / "t.folded", measure=measure)
    lines = (folder / "t.folded").read_text(encoding="utf-8").splitlines()
    return {stack: int(amount) for stack, _, amount in (line.rpartition(" ") for line in lines)}


def go_pprof(path, *options):
    if not shutil.which("go"):
        pytest.skip("needs go")
    result = subprocess.run(["go", "tool", "pprof", *options, path], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


def go_top(path, *options):
    """The flat and cumulative amount of each name."""
    text = go_pprof(path, "-top", "-unit=ns", "-nodefraction=0", *options)
    rows = re.findall(r"^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+% +(.*)$", text, re.MULTILINE)
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


def test_kernels_sit_under_their_launch_or_else_their_device(small, tmp_path):
    assert folded(small, tmp_path) == {
        "GPU_0;void fill<float>(int)": 4000,
        "GPU_0;void fill<int>(int)": 5000,
        "ProfilerStep#*;aten::mm;cudaLaunchKernel;kernel_1": 50_000,
        "ProfilerStep#*;aten::mm;cudaLaunchKernel;kernel_2": 7000,
    }


def test_a_kernel_keeps_its_operator_when_the_host_is_cut_away(small, tmp_path):
    assert folded(spanfold.cut(small, tracks="GPU 0"), tmp_path)["GPU_0;aten::mm;kernel_1"] == 50_000


def test_another_measure_can_be_chosen(small, tmp_path):
    assert folded(small, tmp_path, "Wall") == {
        "ProfilerStep#*": 150_000,
        "ProfilerStep#*;aten::mm": 46_000,
        "ProfilerStep#*;aten::mm;cudaLaunchKernel": 4000,
    }
    assert folded(small, tmp_path, "calls")["ProfilerStep#*;aten::mm"] == 2
    with pytest.raises(SpanfoldError, match=r"no measure 'cycles'; choose one of device, wall, calls$"):
        folded(small, tmp_path, "cycles")
    with pytest.raises(SpanfoldError, match="a measure is for pprof and folded"):
        small.write(tmp_path / "t.parquet", measure="wall")


def test_parallel_branches_are_measures_of_their_own(tmp_path):
    branches = [Node(name, 60, [Node("gemm", 50)], relation="parallel") for name in ("tp.0", "tp.1")]
    profile = totals(Node("wait", 70, branches), Node("restated", 90, [Node("x", 9)], relation="alternative"))
    with pytest.warns(SpanfoldWarning, match=r"give --measure wall/tp.0, wall/tp.1$"):
        assert folded(profile, tmp_path) == {"root": 30, "root;wait": 70}
    assert folded(profile, tmp_path, "tp.1") == {"root;wait;tp.1": 10, "root;wait;tp.1;gemm": 50}


def test_ranks_add_up_and_producers_do_not(small, tmp_path):
    other = trace(tmp_path / "other.json", [span("void fill<int>(int)", 0, 1, "kernel", 0, 7)], rank=1)
    profile = spanfold.merge([totals(), small, other])
    assert folded(profile, tmp_path)["GPU_0;void fill<int>(int)"] == 6000
    assert folded(profile, tmp_path, "test/wall") == {"root": 100}


def test_names_cannot_break_a_line(tmp_path):
    profile = totals(Node("a;b\nc", 1), Node("a:b\nc", 2), Node("layer 3", 4), Node(" ", 8), Node("µ, x", 16))
    assert folded(profile, tmp_path) == {
        "root": 69,
        "root;a:b\\nc": 3,
        "root;layer_3": 4,
        "root;(no name)": 8,
        "root;µ, x": 16,
    }


def test_what_is_unknown_or_too_deep_is_told(tmp_path, monkeypatch):
    with pytest.warns(SpanfoldWarning, match="leave out 1 record whose self time is unknown"):
        assert folded(totals(Node("long", 150)), tmp_path) == {"root;long": 150}
    monkeypatch.setattr(stacks, "MOST_FRAMES", 2)
    with pytest.warns(SpanfoldWarning, match="the last has the time of 2 deeper records"):
        found = folded(totals(Node("a", 50, [Node("b", 20, [Node("c", 5)])])), tmp_path)
    assert found == {"root": 50, "root;a": 50}
    with pytest.raises(SpanfoldError, match="no durations, cycles or costs"):
        folded(trace(tmp_path / "i.json", [{"ph": "i", "name": "mark", "ts": 1}]), tmp_path)


def test_counts_are_not_passed_off_as_time(tmp_path):
    builder = spanfold.Builder("engine")
    builder.total("gemm", None, calls=3)
    with pytest.warns(SpanfoldWarning, match="counts of calls"):
        assert folded(builder.build(), tmp_path) == {"gemm": 3}


def test_costs_are_scaled_to_whole_numbers(tmp_path):
    builder = TreeBuilder("test")
    parts = [Node("a", cost=0.25, cost_unit="score"), Node("b", cost=1.5, cost_unit="score")]
    builder.add(Node("all", None, parts, cost=1.75, cost_unit="score"), builder.track("p", "t"))
    with pytest.warns(SpanfoldWarning, match="in units of 1e-3 score"):
        assert folded(builder.finish("id", "test", ""), tmp_path) == {"all;a": 250, "all;b": 1500}


def test_pprof_is_gzipped_whatever_its_name(small, tmp_path):
    small.write(tmp_path / "a.pb.gz")
    small.write(tmp_path / "b", to="pprof")
    assert (tmp_path / "a.pb.gz").read_bytes() == (tmp_path / "b").read_bytes()
    assert b"aten::mm" in gzip.decompress((tmp_path / "b").read_bytes())


def test_go_shows_device_time_by_operator_and_by_label(small, tmp_path):
    small.write(path := tmp_path / "t.pb.gz")
    top = go_top(path)
    assert (top["aten::mm"], top["kernel 1"], top["GPU 0"]) == ((0, 57_000), (50_000, 50_000), (0, 9000))
    assert (top["void fill<float>(int)"][0], top["void fill<int>(int)"][0]) == (4000, 5000)
    assert go_top(path, "-tagfocus=step=^2$")["aten::mm"] == (0, 7000)
    assert go_top(path, "-tagfocus=rank=^0$", "-sample_index=wall")["aten::mm"] == (46_000, 50_000)


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
@pytest.mark.parametrize(
    "name",
    [
        "tiny-transformer.json.gz",
        "kt/lora.json",
        "ggml/hexagon.log",
        "qnn/viewer.txt",
        "layerwise/vllm.json",
        "formats/kineto/traces/mi250-toy-train.json.gz",
    ],
)
def test_go_prints_the_totals_of_summary(name, tmp_path):
    profile = spanfold.read(shared(name) if name.startswith("formats") else FIXTURES / name)
    profile.write(tmp_path / "t.pb.gz")
    sections = {}
    for row in spanfold.summary(profile, "name").to_pylist():
        measure = "/".join(
            each for each in (row["basis"], row["unit"], row["lane"]) if each not in ("ns", None)
        )
        if row["self"]:
            sections.setdefault(measure, Counter())[row["name"]] += int(row["self"])
    assert sections
    for measure, expected in sections.items():
        top = go_top(tmp_path / "t.pb.gz", f"-sample_index={measure}")
        assert {name: flat for name, (flat, _) in top.items() if flat} == expected
        assert sum(folded(profile, tmp_path, measure).values()) == expected.total()
