"""What steps are called, and what their names say. The expressions suit both `re` and Arrow's RE2."""

import re
from typing import NamedTuple

PREFILL, DECODE, ENCODE, MIXED = "prefill", "decode", "encode", "mixed"

# Steps that carry their number, as `n`: PyTorch's own, and the ranges that users name.
PROFILER_STEP = r"^ProfilerStep#(?P<n>\d{1,18})$"
NUMBERED_STEP = (
    r"(?i)^(?:ProfilerStep|(?:train(?:ing)?[ _])?(?:step|iter|iteration))[ #:=_]{0,3}(?P<n>\d{1,18})$"
)
# Requests and tokens of prompts, then of generation: `execute_context_1(512)_generation_3(3)`. The detailed
# form has the lengths of the sequences too: `execute_515_context_1(sq512sk512...)_generation_3(sq3...)`.
_VLLM = (
    r"execute_(?:\d+_)?context_(\d{1,12})(?:\((?:sq)?(\d{1,12})\w*\))?"
    r"_generation_(\d{1,12})(?:\((?:sq)?(\d{1,12})\w*\))?"
)
_SGLANG = r"step\[([A-Z][A-Z_\d]*) bs=(\d{1,12})(?: toks=(\d{1,12}))?[^\]]*\]"
# A server's annotation of one forward pass.
SERVER_STEP = rf"^(?:{_VLLM}|{_SGLANG})"

# These record a program's loop. Others time inferences, between which a test tool may do anything.
LOOP_PRODUCERS = ("kineto", "torch", "ascend", "nsys", "rocprof", "rocprofv3", "unitrace", "xla")

# Hugging Face's `generate`: the sources that may hold it, its Python frames, and its operators.
TORCH_PRODUCERS = ("kineto", "torch")
GENERATE_FRAMES = {
    "generate": re.compile(r"generation[/_\\]utils\.py\(\d+\): generate$"),
    "prefill": re.compile(r"\): _prefill(?:_chunking)?$"),
    "pass": re.compile(r"\): prepare_inputs_for_generation$"),
    "assisted": re.compile(r"\): _?assisted_decoding$"),
}
TOKEN_LOOKUP = "aten::embedding"
TOKEN_CHOICES = ("aten::argmax", "aten::multinomial", "aten::log_softmax")

_OWN = re.compile(rf"({PREFILL}|{DECODE}|{ENCODE}|{MIXED})(?:_\d+|( .+))?", re.DOTALL)
_SGLANG_PHASES = {"EXTEND": PREFILL, "DECODE": DECODE, "MIXED": MIXED}
# Only for totals, as a range called `eval` is a validation pass.
_ALIASES = {
    **dict.fromkeys(("prompt eval", "time-to-first-token"), PREFILL),
    **dict.fromkeys(("eval", "generation eval", "token-generation-time"), DECODE),
}
NUMBER = re.compile(r"((?:step|iteration|\biter|request)[ #_:=.-]{0,2})\d+", re.IGNORECASE)
_LENGTHS = re.compile(r"\(sq\d\w*\)")


class StepName(NamedTuple):
    """What a name says. Records of one `kind` do like work: it is the phase, and any detail after it."""

    phase: str | None = None
    kind: str | None = None
    tokens: int | None = None


def meaning(name: str, is_total: bool) -> StepName:
    if own := _OWN.fullmatch(name):
        return StepName(own[1], own[1] + (own[2] or ""))
    if step := re.match(_VLLM, name):
        prompt, generated = int(step[2] or step[1]), int(step[4] or step[3])
        if not prompt and not generated:
            return StepName(kind="empty")
        phase = MIXED if prompt and generated else PREFILL if prompt else DECODE
        return StepName(phase, phase, prompt + generated if step[2] or not prompt else None)
    if step := re.match(_SGLANG, name):
        known = _SGLANG_PHASES.get(step[1])
        tokens = int(step[3] or step[2]) if step[3] or known == DECODE else None
        return StepName(known, known or step[1].lower(), tokens)
    alias = _ALIASES.get(name) if is_total else None
    return StepName(alias, alias)


def batch_size(name: str) -> int | None:
    """The size by which a server picks a step's graph: its tokens, or else its requests."""
    if step := re.match(_SGLANG, name):
        return int(step[3] or step[2])
    return meaning(name, is_total=False).tokens


def without_number(name: str) -> str:
    """With `*` for what changes from step to step: its number, or the lengths of vLLM's sequences."""
    return _LENGTHS.sub("(*)", name) if name.startswith("execute_") else NUMBER.sub(r"\1*", name)
