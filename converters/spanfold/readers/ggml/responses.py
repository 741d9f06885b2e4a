"""The timings that a server sends with its answer: llama.cpp's `timings` object, and Ollama's durations."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from spanfold.model.tree import Node, group
from spanfold.producers.private import file_name
from spanfold.readers.ggml.dialect import GgmlDialect, Precedence
from spanfold.readers.ggml.objects import Objects, quoted
from spanfold.readers.ggml.server import count_timed_tokens
from spanfold.readers.ggml.summaries import DECODE, PREFILL
from spanfold.readers.text.chat_stats import ChatDialect, ChatStats
from spanfold.readers.text.documents import Count
from spanfold.readers.text.numbers import MS, nanoseconds
from spanfold.support.text import listed

# What a response says around its timings: whether more of it follows, its model, and a debugging copy.
_AROUND = re.compile(
    r"""["'](?:(?:stop|finish_reason)["']: ?(?:(false|null|None)|true|["'])"""
    r"""|model["']: ?["']([^"']{1,400})|(__verbose))""",
    re.IGNORECASE,
)

# No machine reads a prompt this many times as fast as it generates, token for token.
_PREFILL_SPEEDUP = 300


class _Timings(msgspec.Struct):
    prompt_n: int
    prompt_ms: float
    predicted_n: int
    predicted_ms: float
    predicted_per_token_ms: float | None = None
    predicted_per_second: float | None = None


class _Responses(Objects):
    """Notes what a response says before each object of timings."""

    precedence = Precedence.RESPONSE

    def start(self) -> None:
        super().start()
        self._is_partial = self._has_copy = False
        self._model, self._models = "", dict[str, None]()
        self._scanned = 0

    def feed(self, line: str, number: int) -> bool:
        self._scanned = 0
        is_open = super().feed(line, number)
        self._note(line, len(line))
        return is_open

    def opening(self, line: str, at: int, key: int) -> int:
        self._note(line, key)
        return super().opening(line, at, key)

    def _note(self, line: str, end: int) -> None:
        for found in _AROUND.finditer(line, self._scanned, end):
            if found[2]:
                self._model = found[2]
            elif found[3]:
                self._has_copy = True
            else:
                self._is_partial = bool(found[1])
        self._scanned = end

    def note_model(self, name: object) -> dict[str, str]:
        """The request's args. The metadata lists all models, unless the server's own log names one."""
        if name and isinstance(name, str) and (self._models or "model" not in self.builder.metadata):
            self._models[file_name(name)] = None
            self.builder.metadata["model"] = listed(list(self._models))
            return {"model": file_name(name)}
        return {}


class Timings(_Responses):
    """A stream repeats its timings with each token, as they grow. Only the last of a response counts."""

    name = "server-timings"
    process = "llama.cpp responses"
    # The first key as the server prints it and as `jq -S` sorts it, and those that every object has.
    keys = ("cache_n", "draft_n", "prompt_n", "prompt_ms", "predicted_n", "predicted_ms")
    markers = quoted(*keys, "stop", "finish_reason", "model", "__verbose")

    def start(self) -> None:
        super().start()
        # The latest timings of each response that is still streaming, by its prompt's.
        self._streaming: dict[tuple[int, float], tuple[Node, int]] = {}

    def take(self, fields: dict[str, Any], number: int) -> None:
        if self._has_copy or not fields.keys() & {"prompt_ms", "predicted_ms"}:
            self._has_copy = False
            return
        try:
            timings = msgspec.convert(fields, _Timings, strict=False)
            request = _request(timings)
        except (msgspec.ValidationError, ValueError, ArithmeticError) as error:
            self.notice("damaged", f"skipped a response's timings: {error}", number)
            return
        request.args = {key: value for key, value in fields.items() if key not in _Timings.__struct_fields__}
        request.args |= self.note_model(self._model)
        prompt = timings.prompt_n, timings.prompt_ms
        self._streaming.pop(prompt, None)
        if not self._is_partial:
            self.add(request, "requests", number)
        elif timings.predicted_n:
            self._streaming[prompt] = request, number

    def close(self) -> None:
        super().close()
        for request, number in self._streaming.values():
            self.notice("cut-short", "a streamed response has no last chunk; read as far as it goes", number)
            self.add(request, "requests", number)


def _request(timings: _Timings) -> Node:
    """The tree that the server's log gives for the same request."""
    if min(timings.prompt_n, timings.prompt_ms, timings.predicted_n, timings.predicted_ms) < 0:
        raise ValueError("a time or count is negative")
    prefill = Node(PREFILL, nanoseconds(timings.prompt_ms, MS), tokens=timings.prompt_n, role="stage")
    decode = Node(DECODE, nanoseconds(timings.predicted_ms, MS), tokens=timings.predicted_n, role="stage")
    if timings.predicted_per_token_ms:
        count_timed_tokens(decode, timings.predicted_per_token_ms, timings.predicted_per_second)
    return group("request", [group("total", [prefill, decode])])


class _Durations(msgspec.Struct):
    """Ollama leaves out what is 0, and a hosted model gives only the total."""

    total_duration: Count | None = None
    load_duration: Count | None = None
    prompt_eval_duration: Count | None = None
    prompt_eval_count: Count | None = None
    prompt_eval_cached_count: Count | None = None
    eval_duration: Count | None = None
    eval_count: Count | None = None


class OllamaObjects(_Responses):
    """The last object of a response of Ollama's API. Its times are nanoseconds."""

    name = "ollama-json"
    process = "Ollama responses"
    keys = ("total_duration", "eval_count", "eval_duration")
    markers = quoted(*keys, "model")

    def take(self, fields: dict[str, Any], number: int) -> None:
        # Any program may log one of these keys.
        known = fields.keys() & _Durations.__struct_fields__
        if len(known) < 2 or not known & {"total_duration", "eval_duration"}:
            return
        try:
            sent = msgspec.convert(fields, _Durations, strict=False)
        except msgspec.ValidationError as error:
            self.notice("damaged", f"skipped a response's durations: {error}", number)
            return
        model = self.note_model(fields.get("model", self._model))
        times = {"total": sent.total_duration, "load": sent.load_duration}
        times |= {PREFILL: sent.prompt_eval_duration, DECODE: sent.eval_duration}
        counts = {PREFILL: sent.prompt_eval_count, DECODE: sent.eval_count}
        _add_ollama(self, times, counts, sent.prompt_eval_cached_count, number, model)


class Ollama(ChatDialect, GgmlDialect):
    """The lines of `ollama run --verbose`."""

    name = "ollama"
    process = "Ollama"
    precedence = Precedence.REQUEST

    def take(self, reply: ChatStats) -> None:
        if not reply.is_ollama:
            return
        # Ollama leaves out what is 0, as the count of a prompt that was all cached.
        if reply.is_damaged or not {"total", DECODE} <= reply.times.keys() or DECODE not in reply.counts:
            self.notice("damaged", "some of a reply's lines are missing or damaged", reply.line)
        # A chat's first prompt has no earlier turn in the cache.
        is_fresh = not self.steps and not _is_too_fast(reply)
        _add_ollama(self, reply.times, reply.counts, reply.cached or (0 if is_fresh else None), reply.line)


def _is_too_fast(reply: ChatStats) -> bool:
    prefill_ns, decode_ns = (reply.times.get(phase, 0) for phase in (PREFILL, DECODE))
    prompt, generated = (reply.counts.get(phase, 0) for phase in (PREFILL, DECODE))
    return prompt * decode_ns > _PREFILL_SPEEDUP * generated * prefill_ns


def _add_ollama(
    dialect: GgmlDialect,
    times: Mapping[str, int | None],
    counts: Mapping[str, int | None],
    cached: int | None,
    number: int,
    model: Mapping[str, str] | None = None,
) -> None:
    """Unlike llama.cpp's, its total includes loading, and its prompt's count the `cached` tokens."""
    parts = {
        name: Node(name, times[name], tokens=counts.get(name), role="stage")
        for name in ("load", PREFILL, DECODE)
        if times.get(name) is not None
    }
    if (prefill := parts.get(PREFILL)) and prefill.tokens:
        if cached is None:
            prefill.tokens, prefill.args = None, {"prompt_tokens": prefill.tokens}
            cause = (
                "Ollama counts cached tokens in a prompt and here does not say how many, so its prefill has "
                "no time per token; releases from August 2026 on say so"
            )
            dialect.builder.notices.add("ollama-cached-tokens", cause, f"line {number}")
        else:
            prefill.tokens = max(prefill.tokens - cached, 0)
    total = group("total", list(parts.values()))
    if times.get("total") is not None:
        total.duration_ns, total.role = times["total"], "stage"
    args: dict[str, Any] = {
        f"{name} count": count for name, count in counts.items() if count and name not in parts
    }
    args |= {"cached_tokens": cached} if cached else {}
    args |= model or {}
    dialect.add(group("request", [total], args=args or None), "requests", number)
