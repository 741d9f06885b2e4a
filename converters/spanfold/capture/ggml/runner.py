"""Runs a GGUF model on libllama alone, for `spanfold record ggml`."""

import contextlib
import ctypes
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanfold.capture.ggml.library import Library, Opaque, find_library
from spanfold.capture.ggml.observer import DECODE, Observer
from spanfold.capture.ggml.rules import Rules
from spanfold.capture.ggml.settings import Settings
from spanfold.capture.ggml.timeline import Recording
from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Profile
from spanfold.support.files import open_input
from spanfold.support.text import printable

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ggml_backend_dev_count": (c_size_t,),
    "ggml_backend_load_all_from_path": (None, c_char_p),
    "llama_backend_init": (None,),
    "llama_supports_gpu_offload": (c_bool,),
    "llama_log_set": (None, c_void_p, c_void_p),
    "llama_model_default_params": (Opaque,),
    "llama_model_load_from_file": (c_void_p, c_char_p, Opaque),
    "llama_model_free": (None, c_void_p),
    "llama_model_has_encoder": (c_bool, c_void_p),
    "llama_model_n_ctx_train": (c_int32, c_void_p),
    "llama_model_get_vocab": (c_void_p, c_void_p),
    "llama_vocab_type": (c_int, c_void_p),
    "llama_vocab_n_tokens": (c_int32, c_void_p),
    "llama_tokenize": (c_int32, c_void_p, c_char_p, c_int32, c_void_p, c_int32, c_bool, c_bool),
    "llama_context_default_params": (Opaque,),
    "llama_init_from_model": (c_void_p, c_void_p, Opaque),
    "llama_free": (None, c_void_p),
    "llama_set_n_threads": (None, c_void_p, c_int32, c_int32),
    "llama_n_batch": (c_uint32, c_void_p),
    "llama_pooling_type": (c_int, c_void_p),
    "llama_get_memory": (c_void_p, c_void_p),
    "llama_memory_clear": (None, c_void_p, c_bool),
    "llama_memory_seq_pos_max": (c_int32, c_void_p, c_int32),
    "llama_get_logits_ith": (POINTER(c_float), c_void_p, c_int32),
}
_PROCESS: dict[str, tuple[Any, ...]] = {
    "llama_batch_ext_init": (c_void_p, c_void_p),
    "llama_batch_ext_free": (None, c_void_p),
    "llama_batch_ext_add_token": (c_int32, c_void_p, c_int32, c_int32),
    "llama_batch_ext_set_pos": (c_bool, c_void_p, c_int32, POINTER(c_int32)),
    "llama_batch_ext_set_output_logits": (c_bool, c_void_p, c_int32, c_bool),
    "llama_process": (c_int32, c_void_p, c_int, c_void_p),
}
# For builds from before llama_process.
_DECODE: dict[str, tuple[Any, ...]] = {
    "llama_batch_get_one": (Opaque, c_void_p, c_int32),
    "llama_decode": (c_int32, c_void_p, Opaque),
}
_LOG_ERROR = 4
_SMALLEST_CONTEXT = 256
_WARM_UP_TOKENS = 512  # llama.cpp computes a longer prompt in graphs of this size
_errors: list[str] = []


@ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: int | None) -> None:
    if level == _LOG_ERROR and not _errors:
        _errors.append(printable(text.decode(errors="replace").strip()))


class Model:
    """A loaded model that generates text. Close it after use."""

    def __init__(self, library: Library, path: str, settings: Settings | None = None) -> None:
        self.path = path
        self._library, self._settings = library, settings or Settings()
        signatures = _SIGNATURES | (_PROCESS if all(map(library.has, _PROCESS)) else _DECODE)
        self._c = {name: library.function(name, *types) for name, types in signatures.items()}
        self._c["llama_log_set"](_log, None)
        if not self._c["ggml_backend_dev_count"]():  # release builds keep each backend in a plug-in
            folder = Path(library.path).parent
            for place in dict.fromkeys(filter(Path.is_dir, (folder, folder.parent / "bin"))):
                self._c["ggml_backend_load_all_from_path"](os.fsencode(place))
        self._c["llama_backend_init"]()
        self.can_offload: bool = self._c["llama_supports_gpu_offload"]()
        _errors.clear()
        defaults = self._c["llama_model_default_params"]()
        self._settings.set_model(library, defaults)
        self._model = self._c["llama_model_load_from_file"](os.fsencode(path), defaults)
        if not self._model:
            raise self._failed("cannot load it", "check the file, or use a newer llama.cpp")
        self._vocabulary = self._c["llama_model_get_vocab"](self._model)
        self.context_length: int = self._c["llama_model_n_ctx_train"](self._model)

    def close(self) -> None:
        self._c["llama_model_free"](self._model)

    def tokenize(self, prompt: str) -> list[int]:
        if not self._c["llama_vocab_type"](self._vocabulary):
            raise SpanfoldError(f"{self.path}: the model has no tokenizer; use one that takes text")
        text = prompt.encode(errors="replace")
        tokenize = functools.partial(self._c["llama_tokenize"], self._vocabulary, text, len(text))
        tokens = (c_int32 * abs(tokenize(None, 0, True, True)))()
        tokenize(tokens, len(tokens), True, True)
        return list(tokens)

    @contextlib.contextmanager
    def context(self, size: int, threads: int, callback: int = 0) -> Iterator[int]:
        """A context with room for `size` tokens."""
        parameters = self._c["llama_context_default_params"]()
        self._settings.set_context(self._library, parameters, max(size, _SMALLEST_CONTEXT), callback)
        if not (context := self._c["llama_init_from_model"](self._model, parameters)):
            raise self._failed("cannot make a context for it", "try other settings, or fewer tokens")
        try:
            if self._c["llama_model_has_encoder"](self._model) or self._c["llama_pooling_type"](context) > 0:
                raise self._not_generative()
            self._c["llama_set_n_threads"](context, threads, threads)
            yield context
        finally:
            self._c["llama_free"](context)

    def forget(self, context: int) -> None:
        """Empty the context's cache, and keep its buffers."""
        self._c["llama_memory_clear"](self._c["llama_get_memory"](context), True)

    def decode(
        self, context: int, tokens: Sequence[int], observer: Observer | None, name: str = "decode"
    ) -> NDArray[np.float32]:
        """The logits after `tokens`, valid until the next call. `name` is that of the steps observed."""
        most = self._c["llama_n_batch"](context)
        for first in range(0, len(tokens), most):
            part = tokens[first : first + most]
            with self._batch(context, part) as call:
                if status := observer.run(name, len(part), call) if observer else call():
                    raise self._failed(f"returned {status} for a batch", "try a shorter prompt")
        if not (logits := self._c["llama_get_logits_ith"](context, -1)):
            raise self._not_generative()
        return np.ctypeslib.as_array(logits, (self._c["llama_vocab_n_tokens"](self._vocabulary),))

    @contextlib.contextmanager
    def _batch(self, context: int, tokens: Sequence[int]) -> Iterator[Callable[[], int]]:
        """The call that computes the next tokens of sequence 0, with logits for the last."""
        c = self._c
        if "llama_process" not in c:
            array = (c_int32 * len(tokens))(*tokens)
            yield functools.partial(c["llama_decode"], context, c["llama_batch_get_one"](array, len(array)))
            return
        first = c["llama_memory_seq_pos_max"](c["llama_get_memory"](context), 0) + 1
        batch = c["llama_batch_ext_init"](context)
        try:
            for position, token in enumerate(tokens, first):
                index = c["llama_batch_ext_add_token"](batch, 0, token)
                # There is room for the four positions of M-RoPE; a text token uses the first.
                if index < 0 or not c["llama_batch_ext_set_pos"](batch, index, (c_int32 * 4)(position)):
                    raise self._failed("refused a token", "try another prompt")
            c["llama_batch_ext_set_output_logits"](batch, len(tokens) - 1, True)
            yield functools.partial(c["llama_process"], context, DECODE, batch)
        finally:
            c["llama_batch_ext_free"](batch)

    def _failed(self, what: str, advice: str) -> SpanfoldError:
        cause = f" ({_errors.pop()})" if _errors else ""
        return SpanfoldError(f"{self.path}: llama.cpp {what}{cause}; {advice}")

    def _not_generative(self) -> SpanfoldError:
        return SpanfoldError(
            f"{self.path}: not a decoder-only text model; record it from Python with NodeProfiler"
        )


def record(
    path: str,
    prompt: str,
    *,
    tokens: int,
    threads: int | None = None,
    per_layer: bool = False,
    rules: Rules | None = None,
    library: str | None = None,
    **tuned: Any,
) -> Profile:
    """The timeline of the prompt and of `tokens` decodes of the likeliest token. `tuned` are `Settings`."""
    settings = Settings(**tuned)
    with open_input(path) as file:
        if file.read(4) != b"GGUF":
            raise SpanfoldError(f"{path}: not a GGUF file; name a model that llama.cpp can run")
    threads = threads or max(1, (os.cpu_count() or 1) // 2)
    loaded = Library(find_library(library))
    recording = Recording(per_layer, rules or {})
    observer = Observer(loaded, per_layer)
    recording.observers.append(observer)
    with contextlib.closing(Model(loaded, path, settings)) as model:
        given = model.tokenize(prompt)
        if not given:
            raise SpanfoldError("the prompt has no tokens; give --prompt some text")
        if settings.ngl and not model.can_offload:
            warn(f"{loaded.path} found no GPU, so --n-gpu-layers changes nothing and the CPU is recorded")
        depth = settings.n_depth or 0
        if (size := depth + len(given) + tokens) > model.context_length:
            raise SpanfoldError(
                f"{path}: {len(given):,} prompt tokens and {size - len(given):,} more exceed the model's "
                f"context of {model.context_length:,}; shorten the prompt, --tokens or --n-depth"
            )
        with model.context(size, threads, observer.address) as context:
            # The first batch of each size pages in weights and buffers, and starts the BLAS library or loads
            # GPU kernels. That is not the model's work, and would all be charged to layer 0.
            for batch in (given[: settings.n_ubatch or _WARM_UP_TOKENS], given[:1]):
                model.decode(context, batch, None)
                model.forget(context)
            if depth:
                model.decode(context, list(itertools.islice(itertools.cycle(given), depth)), None)
            logits = model.decode(context, given, observer, "prefill")
            for _ in range(tokens):
                logits = model.decode(context, [int(logits.argmax())], observer)
    metadata = {"library": loaded.path, "model": printable(Path(path).name), "threads": threads}
    return recording.profile(metadata | ({"settings": settings.described()} if settings.described() else {}))
