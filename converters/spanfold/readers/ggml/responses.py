"""The timings that a server sends with its answer: llama.cpp's `timings` object, and Ollama's durations."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import GgmlDialect, Precedence
from spanfold.readers.ggml.objects import Objects, any_key, quoted
from spanfold.readers.ggml.server import count_timed_tokens
from spanfold.readers.ggml.setup import file_name
from spanfold.readers.ggml.summaries import DECODE, PREFILL
from spanfold.readers.text import chat_stats
from spanfold.readers.text.numbers import MS, nanoseconds

# The first key as the server prints it and as `jq -S` sorts it, and those that every object has.
_TIMINGS_KEYS = ("cache_n", "draft_n", "prompt_n", "prompt_ms", "predicted_n", "predicted_ms")
_OLLAMA_KEYS = ("total_duration", "eval_count", "eval_duration")

# What a response says around its timings: whether more of it follows, its model, and a debugging copy.
_AROUND = re.compile(
    r"""["'](?:(?:stop|finish_reason)["']: ?(?:(false|null|None)|true|["'])"""
    r"""|model["']: ?["']([^"']{1,400})|(__verbose))""",
    re.IGNORECASE,
)


class _Timings(msgspec.Struct):
    prompt_n: int
    prompt_ms: float
    predicted_n: int
    predicted_ms: float
    predicted_per_token_ms: float | None = None
    predicted_per_second: float | None = None


class Timings(Objects):
    """A stream repeats its timings with each token, as they grow. Only the last of a response counts."""

    name = "server-timings"
    process = "llama.cpp responses"
    precedence = Precedence.RESPONSE
    markers = quoted(*_TIMINGS_KEYS, "stop", "finish_reason", "model", "__verbose")
    key = any_key(*_TIMINGS_KEYS)

    def start(self) -> None:
        super().start()
        self._is_partial = self._has_copy = False
        self._model = ""
        self._scanned = 0
        # The latest timings of each response that is still streaming, by its prompt's.
        self._streaming: dict[tuple[int, float], tuple[Node, int]] = {}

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
        if self._model:
            self.builder.metadata.setdefault("model", file_name(self._model))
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
    total_duration: int
    eval_duration: int
    eval_count: int
    load_duration: int | None = None
    prompt_eval_duration: int | None = None
    prompt_eval_count: int | None = None
    prompt_eval_cached_count: int | None = None


class OllamaObjects(Objects):
    """The last object of a response of Ollama's API. Its times are nanoseconds."""

    name = "ollama-json"
    process = "Ollama responses"
    precedence = Precedence.RESPONSE
    markers = quoted(*_OLLAMA_KEYS)
    key = any_key(*_OLLAMA_KEYS)

    def take(self, fields: dict[str, Any], number: int) -> None:
        if not {"eval_count", "eval_duration"} <= fields.keys():
            return
        try:
            sent = msgspec.convert(fields, _Durations)
            if min(value or 0 for value in msgspec.structs.astuple(sent)) < 0:
                raise msgspec.ValidationError("a time or count is negative")
        except msgspec.ValidationError as error:
            self.notice("damaged", f"skipped a response's durations: {error}", number)
            return
        times = {"total": sent.total_duration, "load": sent.load_duration}
        times |= {PREFILL: sent.prompt_eval_duration, DECODE: sent.eval_duration}
        counts = {PREFILL: sent.prompt_eval_count, DECODE: sent.eval_count}
        self.add(_ollama_request(times, counts, sent.prompt_eval_cached_count), "requests", number)


class Ollama(GgmlDialect):
    """The lines of `ollama run --verbose`."""

    name = "ollama"
    process = "Ollama"
    precedence = Precedence.REQUEST
    markers = chat_stats.MARKERS

    def start(self) -> None:
        self._collector = chat_stats.Collector(self._finish)

    def feed(self, line: str, number: int) -> bool:
        self._collector.feed(line, number)
        return False

    def close(self) -> None:
        self._collector.close()

    def _finish(self, reply: chat_stats.ChatStats) -> None:
        if not reply.is_ollama:
            return
        # Ollama leaves out what is 0, as the count of a prompt that was all cached.
        if reply.is_damaged or not {"total", DECODE} <= reply.times.keys() or DECODE not in reply.counts:
            self.notice("damaged", "some of a reply's lines are missing or damaged", reply.line)
        self.add(_ollama_request(reply.times, reply.counts, reply.cached), "requests", reply.line)


def _ollama_request(
    times: Mapping[str, int | None], counts: Mapping[str, int | None], cached: int | None
) -> Node:
    """Unlike llama.cpp's, its total includes loading, and its prompt's count the cached tokens."""
    if cached and (prompt := counts.get(PREFILL)):
        counts = {**counts, PREFILL: max(prompt - cached, 0)}
    parts = [
        Node(name, times[name], tokens=counts.get(name), role="stage")
        for name in ("load", PREFILL, DECODE)
        if times.get(name) is not None
    ]
    total = Node("total", times["total"], parts, role="stage") if "total" in times else group("total", parts)
    return group("request", [total], args={"cached_tokens": cached} if cached else None)
