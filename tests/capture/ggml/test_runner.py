import itertools
import time
from pathlib import Path

import pytest

from spanfold.capture.ggml.runner import record
from spanfold.errors import SpanfoldError


@pytest.fixture
def run(library_path, model_path):
    def run(prompt="Hello", model=model_path, **options):
        return record(model, prompt, **{"tokens": 2, "threads": 1, "library": library_path, **options})

    return run


def children(rows, parent):
    return [row for row in rows if row["parent_id"] == (parent and parent["id"])]


def test_decodes_hold_layers_and_layers_hold_nodes(run):
    profile = run(rules={"ffn_up*": "up"})
    rows = profile.table.to_pylist()
    decodes = children(rows, None)
    # The prompt is a start token and five bytes.
    assert [(row["name"], row["step"], row["tokens"]) for row in decodes] == [
        ("decode", 0, 6),
        ("decode", 1, 1),
        ("decode", 2, 1),
    ]
    layers = [row for row in children(rows, decodes[0]) if row["role"] == "layer"]
    assert [(row["name"], row["layer"]) for row in layers] == [("layer.0", 0), ("layer.1", 1)]
    [up] = [row for row in children(rows, layers[0]) if row["name"] == "ffn_up-0"]
    assert (up["op"], up["shape"], up["bytes"], up["layer"]) == ("MUL_MAT", "256x6x1x1", 256 * 6 * 4, 0)
    assert (up["category"], up["args"]) == ("up", '{"type":"f32"}')
    last = children(rows, decodes[0])[-1]
    assert (last["name"], last["shape"], last["layer"]) == ("result_output", "259x1x1x1", None)
    assert last["category"] == "result"
    assert profile.header.sources[0].warnings == ()


@pytest.mark.parametrize("per_layer", [False, True])
def test_spans_lie_in_order_inside_their_parents_on_the_unix_clock(run, per_layer):
    before = time.time_ns()
    rows = run(per_layer=per_layer).table.to_pylist()
    for parent in [None, *rows]:
        start, length = (parent["start_ns"], parent["duration_ns"]) if parent else (before, 10**12)
        spans = [(row["start_ns"], row["start_ns"] + row["duration_ns"]) for row in children(rows, parent)]
        times = [start, *itertools.chain(*spans), start + length]
        assert times == sorted(times)
    assert {(row["kind"], row["basis"]) for row in rows} == {("span", "wall")}


def test_per_layer_mode_keeps_the_input_and_head_apart(run):
    rows = run(per_layer=True, tokens=0).table.to_pylist()
    names = [row["name"].removeprefix("inp_") for row in rows]
    assert names == ["decode", "embd", "layer.0", "layer.1", "result_output"]
    assert {row["op"] for row in rows} == {None}


def test_a_long_prompt_is_decoded_in_batches(run):
    rows = run("x" * 2100, per_layer=True, tokens=0).table.to_pylist()
    assert [row["tokens"] for row in children(rows, None)] == [2048, 53]
    # llama.cpp computes a graph for each 512 tokens.
    assert [row["layer"] for row in rows if row["role"] == "layer"] == [0, 1] * 5


def test_more_tokens_than_the_context_holds_are_refused(run):
    with pytest.raises(SpanfoldError, match="context of 4,096"):
        run(tokens=10**15)


def test_a_cut_model_is_refused_with_the_cause(run, model_path, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(Path(model_path).read_bytes()[:50_000])
    with pytest.raises(SpanfoldError, match=r"cut\.gguf: llama\.cpp cannot load it \(.*file bounds"):
        run(model=str(tmp_path / "cut.gguf"))


def test_another_kind_of_file_is_refused():
    with pytest.raises(SpanfoldError, match="not a GGUF file"):
        record(__file__, "Hello", tokens=1)
