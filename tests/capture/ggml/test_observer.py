"""The callback, under the real scheduler."""

import contextlib
import ctypes
import signal

import numpy as np
import pytest

from spanfold.capture.ggml.library import Library
from spanfold.capture.ggml.observer import Callback, Observer
from spanfold.capture.ggml.runner import Model

# The first batch is large enough to go to a second backend (BLAS), which splits the graph.
BATCHES = [list(range(3, 43)), [7], [200]]


@pytest.fixture(scope="module")
def library(library_path):
    return Library(library_path)


@pytest.fixture(scope="module")
def model(library, model_path):
    with contextlib.closing(Model(library, model_path)) as model:
        yield model


def address(callback):
    return ctypes.cast(callback, ctypes.c_void_p).value


def logits(model, observer=None, callback=0):
    with model.context(64, 1, observer.address if observer else callback) as context:
        return np.array([model.decode(context, batch, observer).copy() for batch in BATCHES])


@pytest.fixture(scope="module")
def plain(model):
    values = logits(model)
    assert np.isfinite(values).all()
    assert len(np.unique(values)) > values.size // 2
    return values


@pytest.mark.parametrize("per_layer", [False, True])
def test_logits_are_the_same_with_and_without(library, model, plain, per_layer):
    observer = Observer(library, per_layer)
    assert np.array_equal(logits(model, observer), plain)
    assert [call.tokens for call in observer.calls] == [40, 1, 1]
    assert all(call.nodes for call in observer.calls)


@pytest.mark.parametrize("per_layer", [False, True])
def test_a_chained_callback_sees_what_it_would_see_alone(library, model, plain, per_layer):
    get_name = library.function("ggml_get_name", ctypes.c_char_p, ctypes.c_void_p)
    seen = []

    @Callback
    def theirs(tensor, ask, _):
        seen.append((get_name(tensor), ask))
        return not ask or get_name(tensor).startswith(b"ffn_up")

    logits(model, callback=address(theirs))
    alone = seen.copy()
    seen.clear()
    observer = Observer(library, per_layer, address(theirs))
    assert np.array_equal(logits(model, observer), plain)
    assert seen == alone
    assert [name for name, ask in seen if not ask] == [b"ffn_up-0", b"ffn_up-1"] * 3
    asked = sum(ask for _, ask in seen)
    assert sum(len(call.nodes) // 3 for call in observer.calls) == (4 * 3 if per_layer else asked)


def test_a_failure_in_the_profiler_does_not_stop_the_graph(library, model, plain):
    def fail(tensor):
        raise MemoryError

    observer = Observer(library, per_layer=True)
    observer.operations.number = fail
    assert np.array_equal(logits(model, observer), plain)
    assert observer.failures == 4 * 3


def test_ctrl_c_arrives_after_the_graph_is_complete(library, model):
    @Callback
    def interrupt(tensor, ask, _):
        signal.raise_signal(signal.SIGINT)
        return False

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    observer = Observer(library, False, address(interrupt))
    with pytest.raises(KeyboardInterrupt):
        logits(model, observer)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    [call] = observer.calls
    assert observer.operations[call.nodes[-3]].result.name == "result_output"
    assert observer.failures == 0
