"""The scheduler's eval callback for one llama.cpp context, and the times that it takes down."""

import contextlib
import ctypes
import re
import signal
import threading
import time
from array import array
from collections.abc import Callable, Iterator
from ctypes import c_bool, c_char_p, c_void_p
from typing import Any, NamedTuple

from spanfold.capture.ggml.library import Library
from spanfold.capture.ggml.tensors import Operations

# The scheduler calls with `ask` true before each node. If the answer is true it computes everything up to
# that node, waits for the device, and calls with `ask` false. False from that call abandons the graph,
# although llama_decode still reports success.
Callback = ctypes.CFUNCTYPE(c_bool, c_void_p, c_bool, c_void_p)

# `enum llama_process_type`
ENCODE, DECODE = 0, 1

_BOUNDARY = re.compile(rb"l_(?:out|last)-\d+|inp_embd|embd|result_output|result_embd_pooled")
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]


class Call(NamedTuple):
    """One batch given to llama.cpp. `nodes` holds (index into the operations, start, end) end to end."""

    name: str
    tokens: int | None
    status: int
    start_ns: int
    end_ns: int
    nodes: "array[int]"


class Observer:
    """Times the nodes of one context during `run`, and passes every call on to the `chained` callback."""

    def __init__(self, library: Library, per_layer: bool, chained: int | None = None) -> None:
        self.operations = Operations(library)
        self.calls: list[Call] = []
        self.failures = 0
        self._per_layer = per_layer
        self._chained = Callback(chained) if chained else None
        self._name = library.function("ggml_get_name", c_char_p, c_void_p, quick=True)
        self._nodes: array[int] | None = None
        self._start = 0
        self._ours = self._theirs = False
        self.callback = Callback(self._on_node)

    @property
    def address(self) -> int:
        return ctypes.cast(self.callback, c_void_p).value or 0

    def run(self, name: str, tokens: int | None, call: Callable[[], int]) -> int:
        """Make a call that computes graphs, and return its status."""
        with _signals_deferred():
            nodes = self._nodes = array("q")
            self._start = 0
            try:
                start = time.perf_counter_ns()
                status = call()
                end = time.perf_counter_ns()
            finally:
                self._nodes = None
            self.calls.append(Call(name, tokens, status, start, end, nodes))
        return status

    def _on_node(self, tensor: int, ask: bool, user_data: int | None) -> bool:
        try:
            if ask:
                self._theirs = self._chained is not None and self._chained(tensor, True, user_data)
                if self._nodes is None:
                    self._ours = False
                else:
                    self._ours = not self._per_layer or _BOUNDARY.fullmatch(self._name(tensor)) is not None
                    self._start = self._start or time.perf_counter_ns()
                return self._ours or self._theirs
            if self._ours and self._nodes is not None:
                start, end, self._start = self._start, time.perf_counter_ns(), 0
                self._nodes.extend((self.operations.number(tensor), start, end))
        except BaseException:
            self.failures += 1
        if not ask and self._theirs and self._chained is not None:
            return bool(self._chained(tensor, False, user_data))
        return True


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """Hold back Python's signal handlers, as any C call without callbacks does.

    They would otherwise run on entry to the callback, before its `try`: Ctrl-C would be lost there, and
    would abandon the graph.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: list[tuple[int, Any]] = []
    handlers = {number: handler for number in _SIGNALS if callable(handler := signal.getsignal(number))}
    try:
        for number in handlers:
            signal.signal(number, lambda *received: arrived.append(received))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in arrived:
            handlers[number](number, frame)
