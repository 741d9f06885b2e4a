"""The table that gives a node its category, by the names of its result and operands."""

import fnmatch
import functools
from collections.abc import Mapping, Sequence

from spanfold.capture.ggml.tensors import Operation
from spanfold.errors import SpanfoldError
from spanfold.readers.ggml.names import base_name

# Shell pattern to category. The first match wins, and None stops the search with no category.
Rules = Mapping[str, str | None]

_CACHE_KINDS = ("fused_target", "k_proj", "k_norm", "k_rope", "v_proj", "k_store", "v_store")
_MAIN_KINDS = ("k_concat", "v_concat", "k_pad", "v_pad", "k_perm_cont", "v_perm_cont")

# Patterns on a name without its layer and its suffixes, such as `(view)`. A weight's name has no `blk.N.`.
_CATEGORIES = {
    # As ik_llama's DFlash counters have them.
    **{kind: f"dflash_kv_{kind}*" for kind in _CACHE_KINDS},
    **{kind: f"dflash_main_{kind}*" for kind in _MAIN_KINDS},
    "k_draft": "Kcur_noise*",
    "v_draft": "Vcur_noise*",
    "k_ctx_view": "Kcur_ctx_cache*",
    "v_ctx_view": "Vcur_ctx_cache*",
    "result_rows": "result_output_rows",
    "result_norm": "result_norm output_norm*",
    "result": "result_* output output.*",
    "moe": "ffn_moe* ffn_gate_inp* *_exps* *shexp* shared_expert*",
    "norm": "norm norm_* *_norm *_norm[._]* *_normed",
    "embedding": "embd inp_embd* inp_scaled inp_pos* inpL pos_embd token_embd* position_embd* *per_layer*",
    "residual": "l_out l_last ffn_inp sa_out *residual* hc_*",
    "ffn": "ffn*",
    "ssm": "ssm* mamba* conv_* linear_attn* __fgdn_* time_mix* channel_mix* cache_[rs]",
    "qkv": "wqkv* bqkv* qkv* attn_qkv*",
    "qcur": "Qcur* q q_* attn_q[._]*",
    "kcur": "Kcur* k k_* kv kv_* attn_k[._v]*",
    "vcur": "Vcur* v v_* attn_v[._]*",
    "kv_cache": "cache_[kv]",
    "flash_attn": "flash_attn* fattn* __fattn__",
    "attn_out": "kqv_out* kqv_wo attn_out* attn_wo* attn_*proj attn_gate*",
    "attn": "kq kq_* KQ_* kqv kqv_* attn* self_kq*",
}


def checked(rules: Rules) -> Rules:
    """A copy of the user's rules, refused now and not after the run if they are no table of text."""
    if not isinstance(rules, Mapping) or not all(
        isinstance(pattern, str) and isinstance(category, str | None) for pattern, category in rules.items()
    ):
        raise SpanfoldError("rules must map name patterns to categories, as in {'ffn_*': 'mlp'}")
    return dict(rules)


def parse_rules(texts: Sequence[str]) -> Rules:
    """Rules typed as PATTERN=CATEGORY."""
    rules: dict[str, str | None] = {}
    for text in texts:
        pattern, _, category = text.rpartition("=")
        if not pattern.strip():
            raise SpanfoldError(f"--rule {text!r} is not PATTERN=CATEGORY; write it like 'ffn_*=mlp'")
        rules.setdefault(pattern.strip(), category.strip() or None)
    return rules


def category_of(name: str, rules: Rules) -> str | None:
    """The category of a tensor's name, from the user's rules or else the built-in ones."""
    for pattern, category in rules.items():
        if fnmatch.fnmatchcase(name, pattern):
            return category
    return _built_in(base_name(name))


@functools.cache
def _built_in(name: str) -> str | None:
    for category, patterns in _CATEGORIES.items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split()):
            return category
    return None


def categories(operations: Sequence[Operation], rules: Rules) -> list[str | None]:
    """The category of each node, given in the order of a graph.

    llama.cpp leaves many nodes unnamed. Those take the category of their first operand that has one:

        node_7 = MUL_MAT(cache_k_l0, Qcur-0)               attn, since it multiplies by the cache
        node_8 = SOFT_MAX(node_7)                          attn
        node_9 = MUL_MAT(blk.0.attn_output.weight, ...)    attn_out
    """
    found: list[str | None] = []
    latest: dict[str, str | None] = {}
    for operation in operations:
        name = operation.result.name
        category = category_of(name, rules)
        if category is None and not any(fnmatch.fnmatchcase(name, pattern) for pattern in rules):
            names = (operand.name for operand in operation.operands)
            category = next(filter(None, (latest.get(n) or category_of(n, rules) for n in names)), None)
            if operation.op == "FLASH_ATTN_EXT":
                category = "flash_attn"
            elif operation.op == "MUL_MAT" and category == "kv_cache":
                category = "attn"
        found.append(category)
        latest[name] = category
    return found
