"""Process-wide settings that a program may make and a library may not."""

import atexit
import gc
import os
import signal
import sys

from spanfold.cli.streams import prepare_streams
from spanfold.support.workers import at_most_jobs, jobs


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def prepare_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that nothing uses
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    prepare_streams()
    # Imports and readers make many objects and few cycles, and at exit nothing is worth collecting.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Threads that make short NumPy calls would wait 5 ms for the GIL after each, beside one running Python.
    sys.setswitchinterval(0.0002)
    # Once it has freed a block this large, glibc reuses smaller ones instead of faulting their pages in anew.
    bytes(30 << 20)

    # Arrow's first array imports pandas, which takes longer than most commands. It asks only once.
    sys.meta_path.insert(0, _NoPandas)
    import pyarrow as pa

    pa.array([])
    sys.meta_path.remove(_NoPandas)
    pa.set_cpu_count(jobs())
    pa.set_io_thread_count(at_most_jobs(pa.io_thread_count()))
