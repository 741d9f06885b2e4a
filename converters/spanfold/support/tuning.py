"""Settings for speed that the command and its workers may make, and a library may not."""

import gc
import os
import sys

from spanfold.support.workers import at_most_jobs, jobs


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that nothing uses
    # One allocator for Arrow and NumPy lets each reuse what the other frees: a fifth less memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports and readers make many objects and few cycles.
    gc.set_threshold(100_000)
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
