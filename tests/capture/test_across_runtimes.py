"""One small Llama, run through torch and llama.cpp, is divided in the same way."""

import collections
import json

import pytest

import spanfold
from spanfold.capture.ggml.runner import record
from spanfold.capture.torch import Recorder
from tests.analysis.summary.traces import column

pytestmark = pytest.mark.filterwarnings("ignore:comparing shares")

BLOCKS = {"attention", "MLP/MoE", "norm", "embedding", "head", "other"}


@pytest.fixture(scope="module")
def llama():
    """The architecture of tools/random_gguf.py."""
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("torch")
    sizes = {"vocab_size": 259, "hidden_size": 128, "intermediate_size": 256}
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**sizes, num_hidden_layers=2, num_attention_heads=2)
    )


def through_torch(model, attention="sdpa", backward=False, **options):
    import torch

    model.set_attn_implementation(attention)
    with Recorder(model, **options) as recorder, torch.set_grad_enabled(backward):
        logits = model(torch.arange(6)[None]).logits
        if backward:
            logits.sum().backward()
    return recorder.profile()


@pytest.fixture(scope="module")
def in_torch(llama):
    return through_torch(llama)


@pytest.fixture(scope="module")
def in_ggml(library_path, model_path):
    return record(model_path, "Hello", tokens=0, threads=1, library=library_path)


def time_by_attribute(profile):
    rows = [row for row in profile.table.to_pylist() if row["role"] == "module"]
    found = collections.Counter()
    for row in rows:
        found[json.loads(row["args"]).get("Module path", "").rpartition(".")[2]] += row["duration_ns"]
    return found


def test_blocks_in_torch_are_its_modules(in_torch):
    found, time = column(spanfold.summary(in_torch, "block"), "self"), time_by_attribute(in_torch)
    assert found.keys() == BLOCKS
    assert found["attention"] == time["self_attn"] + time["rotary_emb"]
    assert (found["MLP/MoE"], found["head"]) == (time["mlp"], time["lm_head"])
    assert found["norm"] == time["input_layernorm"] + time["post_attention_layernorm"] + time["norm"]
    assert found["embedding"] == time["embed_tokens"]


def test_blocks_and_kinds_in_llama_cpp_follow_the_weights(in_ggml):
    weights = {
        "attn_q": "attention",
        "attn_k": "attention",
        "attn_v": "attention",
        "attn_output": "attention",
    }
    weights |= {"ffn_up": "MLP/MoE", "ffn_gate": "MLP/MoE", "ffn_down": "MLP/MoE", "output": "head"}
    products = spanfold.Builder("products")
    expected = collections.Counter()
    for row in in_ggml.table.to_pylist():
        if row["op"] == "MUL_MAT" and (first := json.loads(row["args"])["inputs"][0]).endswith(".weight"):
            expected[weights[first.split(".")[-2]]] += row["duration_ns"]
            fields = {name: row[name] for name in ("role", "op", "category", "layer")}
            products.span(row["name"], row["start_ns"], row["duration_ns"], **fields)
    assert column(spanfold.summary(products.build(), "block"), "self") == expected
    assert column(spanfold.summary(in_ggml, "kind"), "self")["matmul"] == expected.total()
    assert column(spanfold.summary(in_ggml, "block"), "self").keys() == BLOCKS


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_attention_is_no_matmul_in_torch_however_it_is_written(llama, attention):
    profile = through_torch(llama, attention)
    rows = profile.table.to_pylist()
    found = column(spanfold.summary(profile, "kind"), "self")
    core = "aten::bmm" if attention == "eager" else "aten::scaled_dot_product_attention"
    assert found["attention core"] >= sum(row["duration_ns"] for row in rows if row["name"] == core) > 0
    assert found["matmul"] >= sum(row["self_ns"] for row in rows if row["name"] == "aten::mm")


def test_a_diff_asks_what_both_sides_can_answer(llama, in_torch, in_ggml):
    assert set(spanfold.diff(in_torch, in_ggml)["name"].to_pylist()) >= BLOCKS
    without_modules = through_torch(llama, with_stack=False)
    kinds = {"matmul", "attention core", "elementwise", "copy", "other"}
    assert set(spanfold.diff(without_modules, in_ggml)["name"].to_pylist()) >= kinds


@pytest.mark.parametrize("pattern", ["*q_proj*", "q_proj", "model.layers.*.self_attn.q_proj"])
def test_rules_see_module_paths(in_torch, pattern):
    table = spanfold.summary(in_torch, "group", groups={"Q": [pattern]})
    assert column(table, "self")["Q"] == time_by_attribute(in_torch)["q_proj"]


def test_the_products_of_torchs_own_transformer_are_all_in_a_block():
    torch = pytest.importorskip("torch")
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32)
    with Recorder(layer) as recorder:
        layer(torch.ones(4, 1, 16))
    profile = recorder.profile()
    time = time_by_attribute(profile)
    assert column(spanfold.summary(profile, "block"), "self")["MLP/MoE"] == time["linear1"] + time["linear2"]


def test_the_backward_pass_is_in_the_block_of_its_forward_pass(llama):
    profile = through_torch(llama, backward=True)
    [embedding] = [row for row in profile.table.to_pylist() if row["name"].endswith(": EmbeddingBackward0")]
    expected = time_by_attribute(profile)["embed_tokens"] + embedding["duration_ns"]
    assert column(spanfold.summary(profile, "group", groups={"E": ["embed_tokens"]}), "self")["E"] == expected
    assert column(spanfold.summary(profile, "block"), "self")["embedding"] == expected
