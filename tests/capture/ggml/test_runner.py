import ctypes
import itertools
import json
import subprocess
import time
from pathlib import Path

import pytest

from spanfold.capture.ggml import runner
from spanfold.capture.ggml.library import Library, Opaque
from spanfold.capture.ggml.runner import record
from spanfold.capture.ggml.settings import CACHE_TYPES, Settings
from spanfold.errors import SpanfoldError
from tests.capture.ggml.process_api import process_api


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
        ("prefill", 0, 6),
        ("decode", 1, 1),
        ("decode", 2, 1),
    ]
    layers = [row for row in children(rows, decodes[0]) if row["role"] == "layer"]
    assert [(row["name"], row["layer"]) for row in layers] == [("layer.0", 0), ("layer.1", 1)]
    [up] = [row for row in children(rows, layers[0]) if row["name"] == "ffn_up-0"]
    assert (up["op"], up["shape"], up["layer"], up["category"]) == ("MUL_MAT", "256x6x1x1", 0, "up")
    assert up["bytes"] == (128 * 256 + 128 * 6 + 256 * 6) * 4
    assert json.loads(up["args"]) == {
        "type": "f32",
        "inputs": ["blk.0.ffn_up.weight", "ffn_norm-0"],
        "input_types": ["f32", "f32"],
        "input_shapes": ["128x256x1x1", "128x6x1x1"],
    }
    assert all(row["category"] for row in rows if row["role"] == "operator")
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


def nodes(profile, step, op):
    rows = profile.table.to_pylist()
    return [row | json.loads(row["args"]) for row in rows if (row["step"], row["op"]) == (step, op)]


def test_indexing_touches_only_the_rows_picked(run):
    profile = run()
    # Six rows of 128 floats and their indices, to a cache of halves; and from the table of embeddings.
    assert nodes(profile, 0, "SET_ROWS")[0]["bytes"] == 6 * 128 * 4 + 6 * 8 + 6 * 128 * 2
    assert nodes(profile, 0, "GET_ROWS")[0]["bytes"] == 6 * 128 * 4 + 6 * 4 + 6 * 128 * 4


def test_quantised_experts_count_the_blocks_of_those_used(run, library_path, tmp_path):
    from tools.random_gguf import write_model

    if not (quantise := Path(library_path).parents[1] / "bin" / "llama-quantize").exists():
        pytest.skip("needs llama-quantize beside the library")
    plain, small = tmp_path / "f32.gguf", tmp_path / "q4.gguf"
    write_model(plain, 2, 256, experts=4)
    subprocess.run([quantise, "--pure", plain, small, "Q4_K", "1"], check=True, capture_output=True)
    profile = run("Many-different-tokens", model=str(small))
    expert = 512 * 144  # a block of 256 weights takes 144 bytes
    one, many = (nodes(profile, step, "MUL_MAT_ID")[0] for step in (1, 0))
    assert (one["input_types"], one["experts"], one["category"]) == (["q4_K", "f32", "i32"], 2, "moe")
    assert one["bytes"] == 2 * expert + (256 + 2 + 2 * 512) * 4
    assert (many["experts"], many["bytes"]) == (4, 4 * expert + 22 * (256 + 2 + 2 * 512) * 4)


def test_llama_process_is_used_where_the_build_has_it_after_a_warm_up(run, library_path, monkeypatch):
    pointer, real, positions = ctypes.c_void_p, Library(library_path), []
    get_one = real.function("llama_batch_get_one", Opaque, pointer, ctypes.c_int32)
    plain_decode = real.function("llama_decode", ctypes.c_int32, pointer, Opaque)

    def decode(context, tokens):
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        return plain_decode(context, get_one(array, len(tokens)))

    api = process_api(decode, positions)

    class Newer(Library):
        def has(self, name):
            return name in api

        def function(self, name, *types, **options):
            assert name not in ("llama_decode", "llama_batch_get_one")
            return api.get(name) or super().function(name, *types, **options)

    monkeypatch.setattr(runner, "Library", Newer)
    assert run().table["tokens"].drop_null().to_pylist() == [6, 1, 1]
    prompt = [0, 1, 2, 3, 4, 5]
    assert positions == [prompt, [0], prompt, [6], [7]]


def test_per_layer_mode_keeps_the_input_and_head_apart(run):
    rows = run(per_layer=True, tokens=0).table.to_pylist()
    names = [row["name"].removeprefix("inp_") for row in rows]
    assert names == ["prefill", "embd", "layer.0", "layer.1", "result_output"]
    assert {row["op"] for row in rows} == {None}


def test_a_long_prompt_is_decoded_in_batches(run):
    rows = run("x" * 2100, per_layer=True, tokens=0).table.to_pylist()
    assert [row["tokens"] for row in children(rows, None)] == [2048, 53]
    # llama.cpp computes a graph for each 512 tokens.
    assert [row["layer"] for row in rows if row["role"] == "layer"] == [0, 1] * 5


@pytest.mark.parametrize(("choice", "fused"), [("on", True), ("1", True), ("off", False), ("0", False)])
def test_flash_attention_replaces_the_softmax(run, choice, fused):
    ops = set(run(fa=choice).table["op"].to_pylist())
    assert ("FLASH_ATTN_EXT" in ops, "SOFT_MAX" in ops) == (fused, not fused)


@pytest.mark.parametrize("name", CACHE_TYPES)
def test_the_cache_has_the_types_asked_for(run, name):
    profile = run(fa="on", type_k=name, type_v="q8_0", tokens=0)
    written = nodes(profile, 0, "SET_ROWS") or nodes(profile, 0, "CPY")
    assert [node["type"] for node in written] == [name, "q8_0"] * 2


def test_settings_that_llama_cpp_refuses_are_explained(run):
    with pytest.raises(SpanfoldError, match=r"cannot make a context for it \(.*requires flash_attn"):
        run(fa="off", type_v="q8_0")


def test_batch_sizes_divide_the_prompt_into_steps_and_graphs(run):
    rows = run("x" * 199, per_layer=True, tokens=0, n_batch=128, n_ubatch=64).table.to_pylist()
    assert [row["tokens"] for row in children(rows, None)] == [128, 72]
    assert [row["layer"] for row in rows if row["role"] == "layer"] == [0, 1] * 4


def test_depth_is_not_recorded_and_attention_reads_it(run):
    profile = run(n_depth=1000, fa="on")
    assert profile.table["tokens"].drop_null().to_pylist() == [6, 1, 1]
    # The 1,007 cells that are in use, padded to a multiple of 256.
    assert nodes(profile, 1, "FLASH_ATTN_EXT")[0]["input_shapes"][1].split("x")[1] == "1024"
    with pytest.raises(SpanfoldError, match="context of 4,096"):
        run(n_depth=4090)


def test_gpu_layers_are_where_the_header_has_them(library_path):
    class Head(ctypes.Structure):  # of llama_model_params in llama.h
        _fields_ = (
            ("lists", ctypes.c_void_p * 2),
            ("n_gpu_layers", ctypes.c_int32),
            ("split_mode", ctypes.c_int),
        )

    library = Library(library_path)
    parameters = library.function("llama_model_default_params", Opaque)()
    Settings(ngl=7).set_model(library, parameters)
    head = Head.from_buffer(parameters)
    assert (head.n_gpu_layers, head.split_mode) == (7, 1)
    with pytest.raises(SpanfoldError, match="lays out its model parameters"):
        Settings(ngl=7).set_model(library, Opaque())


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
