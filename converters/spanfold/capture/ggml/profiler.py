"""The node profiler for llama-cpp-python."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from spanfold.capture.ggml.library import Library, bindings, bindings_library
from spanfold.capture.ggml.observer import ENCODE, Observer
from spanfold.capture.ggml.rules import checked
from spanfold.capture.ggml.timeline import Recording
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile
from spanfold.support.text import printable

# llama.cpp calls a context's callback until the context is freed, which may be after the profiler is gone.
_IN_USE: list[Observer] = []
_ADDERS = ("llama_batch_ext_add", "llama_batch_ext_add_token", "llama_batch_ext_add_embd")


class NodeProfiler:
    """Records a timeline of every llama-cpp-python model that is loaded inside its `with` block.

    Only calls made inside a block are recorded. The profiler can be entered again, to leave out a warm-up.
    `per_layer` times whole layers and not their nodes, which disturbs the run much less. `rules` maps shell
    patterns on tensor names to categories, and is tried before the built-in rules.
    """

    def __init__(self, *, per_layer: bool = False, rules: Mapping[str, str | None] | None = None) -> None:
        self._recording = Recording(per_layer, checked({} if rules is None else rules))
        self._observers: dict[int, Observer] = {}
        self._metadata: dict[str, Any] = {}
        self._model_files: dict[int, str] = {}
        self._added: dict[int, list[int]] = {}
        self._blocks: list[contextlib.ExitStack] = []
        weakref.finalize(self, self._recording.forget)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            if not self._blocks:
                self._hook(undo)
            self._blocks.append(undo.pop_all())
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().close()

    def profile(self) -> Profile:
        """Everything recorded so far."""
        if not any(observer.calls for observer in self._recording.observers):
            raise SpanfoldError(
                "nothing was recorded; both load and run the model inside the profiler's `with` block, "
                "as llama.cpp takes a callback only when it makes a context"
            )
        return self._recording.profile(self._metadata)

    def _hook(self, undo: contextlib.ExitStack) -> None:
        package = bindings()
        library = Library(bindings_library())
        self._added.clear()
        self._metadata |= {"library": library.path, "llama_cpp_python": package.__version__}
        hooks: dict[str, Callable[..., Any]] = {
            "llama_init_from_model": functools.partial(self._create, library),
            "llama_new_context_with_model": functools.partial(self._create, library),
            "llama_model_load_from_file": self._load,
            "llama_load_model_from_file": self._load,
            "llama_decode": self._decode,
            "llama_encode": self._encode,
            "llama_process": self._process,
            "llama_batch_ext_clear": self._clear,
            **dict.fromkeys(_ADDERS, self._add),
        }
        # `Llama` looks these up in the inner module, and users of the low-level API in the package.
        for module in (package.llama_cpp, package):
            for name, hook in hooks.items():
                if original := getattr(module, name, None):
                    setattr(module, name, functools.partial(hook, original))
                    undo.callback(setattr, module, name, original)

    def _load(self, original: Callable[..., Any], path: Any, parameters: Any) -> Any:
        model = original(path, parameters)
        self._model_files[_value(model)] = Path(os.fsdecode(_value(path))).name
        return model

    def _create(self, library: Library, original: Callable[..., Any], model: Any, given: Any) -> Any:
        chained = ctypes.cast(given.cb_eval, ctypes.c_void_p).value
        observer = Observer(library, self._recording.per_layer, chained)
        parameters = type(given).from_buffer_copy(given)
        parameters.cb_eval = type(given.cb_eval)(observer.address)
        if context := original(model, parameters):
            _IN_USE.append(observer)
            self._observers[context] = observer
            self._recording.observers.append(observer)
            self._metadata.setdefault("threads", given.n_threads)
            if name := self._model_files.get(_value(model)):
                self._metadata.setdefault("model", printable(name))
        return context

    def _decode(self, original: Callable[..., int], context: Any, batch: Any) -> int:
        tokens = range(batch.n_tokens)
        sequences = [batch.seq_id[token][0] for token in tokens] if batch.seq_id else [0] * len(tokens)
        return self._run(phase(sequences), len(tokens), original, context, batch)

    def _encode(self, original: Callable[..., int], context: Any, batch: Any) -> int:
        return self._run("encode", batch.n_tokens, original, context, batch)

    def _process(self, original: Callable[..., int], context: Any, kind: Any, batch: Any) -> int:
        added = self._added.get(_value(batch))
        name = "encode" if _value(kind) == ENCODE else "process" if added is None else phase(added)
        return self._run(name, None if added is None else len(added), original, context, kind, batch)

    # The batch of llama_process is opaque and has no getters, so we watch it being filled.
    def _clear(self, original: Callable[..., None], batch: Any) -> None:
        self._added[_value(batch)] = []
        original(batch)

    def _add(self, original: Callable[..., int], batch: Any, sequence: Any, *content: Any) -> int:
        index = original(batch, sequence, *content)
        added = self._added.setdefault(_value(batch), []) if index == 0 else self._added.get(_value(batch))
        if index >= 0 and added is not None:
            added[index:] = [_value(sequence)]
        return index

    def _run(
        self, name: str, tokens: int | None, original: Callable[..., int], context: Any, *rest: Any
    ) -> int:
        observer = self._observers.get(_value(context))
        if observer is None:
            self._recording.unobserved_calls += 1
            return original(context, *rest)
        return observer.run(name, tokens, lambda: original(context, *rest))


def phase(sequences: Iterable[int]) -> str:
    """The name of a step, from the sequence of each of its tokens. To generate is to add one to a sequence.

    [0, 0, 0] is `prefill`, [0] and [0, 1, 2] are `decode`, and [0, 1, 1] is `mixed`.
    """
    single = {count == 1 for count in Counter(sequences).values()}
    return "mixed" if len(single) > 1 else "prefill" if False in single else "decode"


def _value(argument: Any) -> Any:
    """A pointer or number, which ctypes takes both bare and wrapped."""
    return getattr(argument, "value", argument)
