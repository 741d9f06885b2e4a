"""NodeProfiler on the real llama-cpp-python."""

import gc
import json

import numpy as np
import pytest

from spanfold.capture.ggml import NodeProfiler
from spanfold.capture.ggml.runner import record
from spanfold.errors import SpanfoldError
from tests.capture.ggml.process_api import process_api

llama_cpp = pytest.importorskip("llama_cpp")


@pytest.fixture
def load(model_path):
    return lambda: llama_cpp.Llama(model_path, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)


def logits(model):
    model.reset()
    model.eval([1, 40, 50, 60])
    model.eval([70])
    return model.scores[:5].copy()


def decodes(profiler):
    return [row for row in profiler.profile().table.to_pylist() if row["role"] == "step"]


@pytest.mark.parametrize("per_layer", [False, True])
def test_logits_are_the_same_with_and_without(load, per_layer):
    plain = logits(load())
    with NodeProfiler(per_layer=per_layer) as profiler:
        assert np.array_equal(logits(load()), plain)
    assert plain.std() > 0.1
    assert [(row["name"], row["tokens"]) for row in decodes(profiler)] == [("prefill", 4), ("decode", 1)]
    metadata = json.loads(profiler.profile().header.sources[0].metadata)
    assert (metadata["model"], metadata["threads"]) == ("random.gguf", 1)
    table = profiler.profile().table
    assert [name for name in table["name"].to_pylist() if "layer" in name] == ["layer.0", "layer.1"] * 2
    assert ("MUL_MAT" in table["op"].to_pylist()) != per_layer


def test_only_calls_inside_a_block_are_recorded(load):
    with NodeProfiler() as profiler:
        model = load()
    model.eval([1, 40, 50])
    with profiler:
        model.eval([60, 70])
    assert [row["tokens"] for row in decodes(profiler)] == [2]


def test_each_model_has_a_track(load):
    with NodeProfiler() as profiler:
        first, second = load(), load()
        second.eval([1, 40])
        first.eval([1])
    assert {row["thread"]: row["tokens"] for row in decodes(profiler)} == {"context 0": 1, "context 1": 2}


def test_a_callback_that_is_already_set_keeps_its_calls_and_user_data(model_path):
    seen = []
    parameters = llama_cpp.llama_context_default_params()
    parameters.n_threads = 1
    parameters.cb_eval_user_data = 42
    theirs = llama_cpp.ggml_backend_sched_eval_callback(lambda _, *rest: bool(seen.append(rest)))
    parameters.cb_eval = theirs
    model = llama_cpp.llama_model_load_from_file(model_path.encode(), llama_cpp.llama_model_default_params())
    token = (llama_cpp.llama_token * 1)(1)
    with NodeProfiler() as profiler:
        context = llama_cpp.llama_init_from_model(model, parameters)
        assert llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(token, 1)) == 0
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    assert seen == [(True, 42)] * profiler.profile().table["role"].to_pylist().count("operator")


def test_a_model_outlives_its_profiler_and_the_hooks_are_removed(load):
    decode = llama_cpp.llama_cpp.llama_decode
    with pytest.raises(ZeroDivisionError), NodeProfiler():
        model = load()
        raise ZeroDivisionError
    gc.collect()
    assert llama_cpp.llama_cpp.llama_decode is llama_cpp.llama_decode is decode
    assert np.array_equal(logits(model), logits(load()))


def test_a_model_loaded_before_the_block_is_reported(load):
    early = load()
    with NodeProfiler() as profiler:
        logits(early)
        with pytest.raises(SpanfoldError, match="both load and run the model inside"):
            profiler.profile()
        logits(load())
    [notice] = profiler.profile().header.sources[0].warnings
    assert (notice.code, notice.count) == ("unobserved-context", 2)


def test_llama_process_is_hooked(load, monkeypatch):
    def decode(context, tokens):
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        return plain_decode(context, llama_cpp.llama_batch_get_one(array, len(tokens)))

    def fill(batch, first, count):
        for position in range(first, first + count):
            index = llama_cpp.llama_batch_ext_add_token(batch, 0, 40)
            llama_cpp.llama_batch_ext_set_pos(batch, index, [position])
        llama_cpp.llama_batch_ext_set_output_logits(batch, index, True)

    plain_decode = llama_cpp.llama_decode
    for name, function in process_api(decode, []).items():
        monkeypatch.setattr(llama_cpp, name, function, raising=False)
    early = llama_cpp.llama_batch_ext_init(None)
    fill(early, 4, 2)
    with NodeProfiler() as profiler:
        model = load()
        batch = llama_cpp.llama_batch_ext_init(model.ctx)
        for first, count in ((0, 3), (3, 1)):
            llama_cpp.llama_batch_ext_clear(batch)
            fill(batch, first, count)
            assert llama_cpp.llama_process(model.ctx, 1, batch) == 0
        assert llama_cpp.llama_process(model.ctx, 1, early) == 0
    found = [(row["name"], row["tokens"]) for row in decodes(profiler)]
    assert found == [("prefill", 3), ("decode", 1), ("process", None)]
    assert [notice.code for notice in profiler.profile().header.sources[0].warnings] == ["unobserved-batch"]


def test_the_command_finds_the_bindings_library(model_path):
    table = record(model_path, "Hello", tokens=1, threads=1).table
    assert table["tokens"].drop_null().to_pylist() == [6, 1]
