import collections
import json
import subprocess
import sys

import pytest

import spanfold
from spanfold.capture.torch import collect
from spanfold.capture.torch.private import Results
from spanfold.model.modules import PARAMETERS, PATH

pytestmark = pytest.mark.filterwarnings("ignore:.*only to an export")


@pytest.fixture
def profiler(torch, train):
    finished = torch.profiler.profile(with_stack=True, record_shapes=True, profile_memory=True)
    with finished, torch.profiler.record_function('a "quoted" range'):
        train()
    return finished


def events(profile):
    """What a trace says of each operator, module and allocation, and of each link between them."""
    rows = profile.table.to_pylist()
    found = collections.Counter()
    for row in rows:
        if row["role"] in ("operator", "module", "memory"):
            found[tuple(row[name] for name in ("role", "name", "start_ns", "duration_ns"))] += 1
        if row["role"] == "memory":
            found["allocated", row["start_ns"], json.loads(row["args"])["Total Allocated"]] += 1
        if row["name"] == "aten::addmm":
            found[row["start_ns"], str(json.loads(row["shape"]))] += 1
        if row["origin_id"] is not None:
            found[rows[row["origin_id"]]["start_ns"], rows[row["parent_id"]]["name"]] += 1
    return found


def exported(profiler, tmp_path):
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    return spanfold.read(tmp_path / "trace.json")


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
def test_reading_agrees_with_the_export_and_neither_uses_up_the_other(profiler, tmp_path):
    before = spanfold.read(profiler)
    assert events(before) == events(exported(profiler, tmp_path))
    assert events(spanfold.read(profiler)) == events(before)
    assert events(spanfold.read(profiler.profiler.kineto_results)) == events(before)
    assert 'a "quoted" range' in before.table["name"].to_pylist()


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
def test_a_torch_without_trace_activities(profiler, tmp_path, monkeypatch):
    monkeypatch.setattr(Results, "complete", False)
    rebuilt = spanfold.read(profiler)
    assert events(rebuilt) == events(exported(profiler, tmp_path))
    assert "rebuilt-trace" in [notice.code for notice in rebuilt.header.sources[0].warnings]


def test_modules_have_their_parameters_and_paths(profiler, model):
    spans = [row for row in collect(profiler, model).table.to_pylist() if row["role"] == "module"]
    found = {args[PATH]: args.get(PARAMETERS, {}) for args in (json.loads(row["args"]) for row in spans)}
    assert found == {
        path: {
            name: {"dtype": "float32", "shape": list(each.shape)}
            for name, each in module.named_parameters(recurse=False)
        }
        for path, module in model.named_modules()
        if path != "layers"
    }


def test_without_the_model_there_are_parameters_but_no_paths(profiler):
    tree = spanfold.model_tree(spanfold.read(profiler))
    assert tree["name"][1].as_py() == "Embedding(weight=float32[512, 128])"
    assert tree["path"].null_count == tree["layer"].null_count == len(tree)


def test_forward_and_backward_work_has_its_layer(profiler, model):
    rows = collect(profiler, model).table.to_pylist()

    def layers(name):
        return [row["layer"] for row in rows if row["name"] == name]

    assert layers("aten::linear") == [0, 0, 0, 0, 1, 1, 1, 1, None]
    assert layers("AddmmBackward0") == [None, 1, 1, 1, 1, 0, 0, 0, 0]
    assert layers("aten::embedding") == [None]


@pytest.mark.parametrize("suffix", [".parquet", ".spanfold", ".json"])
def test_details_survive_a_file(profiler, model, tmp_path, suffix):
    profile = collect(profiler, model)
    profile.write(tmp_path / f"out{suffix}")
    stored = spanfold.summary(spanfold.read(tmp_path / f"out{suffix}"), by="module")
    assert stored.equals(spanfold.summary(profile, by="module"))
    assert "layers.*.mlp.up" in stored["path"].to_pylist()


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_adds_no_calls(torch, model, reentrant):
    from torch.utils.checkpoint import checkpoint

    with torch.profiler.profile(with_stack=True) as profiler:
        checkpoint(
            model.layers[0], torch.ones(1, 4, 128, requires_grad=True), use_reentrant=reentrant
        ).sum().backward()
    rows = [row for row in spanfold.model_tree(collect(profiler, model)).to_pylist() if row["path"]]
    assert [row["path"] for row in rows] == [
        path for path, _ in model.layers[0].named_modules(prefix="layers.0")
    ]
    assert all(row["backward_cpu_ns"] > 0 for row in rows)


def test_an_unfinished_profiler_is_refused(torch):
    profiler = torch.profiler.profile()
    with pytest.raises(spanfold.SpanfoldError, match="no results yet"):
        spanfold.read(profiler)
    with profiler, pytest.raises(spanfold.SpanfoldError, match="no results yet"):
        spanfold.read(profiler)


def test_a_torch_that_lacks_the_private_api_is_named(torch, profiler):
    profiler.profiler.kineto_results = object()
    with pytest.raises(spanfold.SpanfoldError, match=r"torch \d.*export_chrome_trace"):
        spanfold.read(profiler)


def test_other_objects_are_refused_without_importing_torch():
    script = """
import sys, spanfold, spanfold.capture.torch
try:
    spanfold.read(42)
except spanfold.SpanfoldError as error:
    print(error, "torch" in sys.modules)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.startswith("cannot read an object of type int; give a path")
    assert printed.endswith(" False\n")
