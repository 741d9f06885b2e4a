"""Measure what the node profiler adds to a decode: python tools/ggml_overhead.py [LIBLLAMA]"""

import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

from random_gguf import write_model

from spanfold.capture.ggml.library import Library, find_library
from spanfold.capture.ggml.observer import Observer
from spanfold.capture.ggml.runner import Model

SIZES = ((2, 128), (8, 512))
WARM_UP, ROUNDS = 5, 100


def measure(library, path):
    """The nodes in a graph, and the median microseconds of a decode: plain, per layer and per node."""
    observers = [None, Observer(library, per_layer=True), Observer(library, per_layer=False)]
    times = [[], [], []]
    with contextlib.closing(Model(library, path)) as model, contextlib.ExitStack() as stack:
        addresses = [observer.address if observer else 0 for observer in observers]
        contexts = [stack.enter_context(model.context(WARM_UP + ROUNDS, 1, at)) for at in addresses]
        for turn in range(WARM_UP + ROUNDS):
            # Taking turns, in a rotating order, gives each mode the same share of the machine's noise.
            for mode in ((turn + offset) % 3 for offset in range(3)):
                start = time.perf_counter_ns()
                model.decode(contexts[mode], [turn], observers[mode])
                times[mode].append((time.perf_counter_ns() - start) / 1000)
    return len(observers[2].calls[-1].nodes) // 3, *(statistics.median(each[WARM_UP:]) for each in times)


def main(named=None):
    library = Library(find_library(named))
    print("| model | nodes | plain | per layer | per node | added to each node |\n|---|--:|--:|--:|--:|--:|")
    for layers, width in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "random.gguf"))
            write_model(path, layers, width)
            nodes, plain, *observed = measure(library, path)
        cells = [f"{each:,.0f} µs ({each / plain - 1:+.0%})" for each in observed]
        added = f"{(observed[1] - plain) / nodes:.1f} µs"
        row = [f"{layers} layers, width {width}", str(nodes), f"{plain:,.0f} µs", *cells, added]
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
