"""The node profiler for llama-cpp-python."""

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self

from spanfold.capture.ggml.library import Library, bindings, bindings_library
from spanfold.capture.ggml.observer import Observer
from spanfold.capture.ggml.rules import checked
from spanfold.capture.ggml.timeline import Recording
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile

# llama.cpp calls a context's callback until the context is freed, which may be after the profiler is gone.
_IN_USE: list[Observer] = []


class NodeProfiler:
    """Records a timeline of every llama-cpp-python model that is loaded inside its `with` block.

    Only calls made inside a block are recorded. The profiler can be entered again, to leave out a warm-up.
    `per_layer` times whole layers and not their nodes, which disturbs the run much less. `rules` maps shell
    patterns on tensor names to categories, and is tried before the built-in rules.
    """

    def __init__(self, *, per_layer: bool = False, rules: Mapping[str, str | None] | None = None) -> None:
        self._recording = Recording(per_layer, checked({} if rules is None else rules))
        self._observers: dict[int, Observer] = {}
        self._metadata: dict[str, str] = {}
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
        self._metadata = {"library": library.path, "llama_cpp_python": package.__version__}
        hooks: dict[str, Callable[..., Any]] = {
            "llama_init_from_model": functools.partial(self._create, library),
            "llama_new_context_with_model": functools.partial(self._create, library),
            "llama_decode": functools.partial(self._run, "decode"),
            "llama_encode": functools.partial(self._run, "encode"),
        }
        # `Llama` looks these up in the inner module, and users of the low-level API in the package.
        for module in (package.llama_cpp, package):
            for name, hook in hooks.items():
                if original := getattr(module, name, None):
                    setattr(module, name, functools.partial(hook, original))
                    undo.callback(setattr, module, name, original)

    def _create(self, library: Library, original: Callable[..., Any], model: Any, given: Any) -> Any:
        chained = ctypes.cast(given.cb_eval, ctypes.c_void_p).value
        observer = Observer(library, self._recording.per_layer, chained)
        parameters = type(given).from_buffer_copy(given)
        parameters.cb_eval = type(given.cb_eval)(observer.address)
        if context := original(model, parameters):
            _IN_USE.append(observer)
            self._observers[context] = observer
            self._recording.observers.append(observer)
        return context

    def _run(self, name: str, original: Callable[..., int], context: Any, batch: Any) -> int:
        observer = self._observers.get(getattr(context, "value", context))
        if observer is None:
            self._recording.unobserved_calls += 1
            return original(context, batch)
        return observer.run(name, batch.n_tokens, lambda: original(context, batch))
