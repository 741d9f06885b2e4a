"""Spreading work over the machine's cores, with results in order.

Worker processes are fresh interpreters that import only the function they are given. `multiprocessing`
would either fork, which is unsafe beside CUDA and threads, or run the caller's script again.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from spanfold.errors import SpanfoldError

T = TypeVar("T")
R = TypeVar("R")

_MOST_BY_DEFAULT = 8
_PIPE_BYTES = 1 << 20


def jobs() -> int:
    """How many cores to use: `SPANFOLD_JOBS`, or those that this process may run on."""
    if wanted := os.environ.get("SPANFOLD_JOBS"):
        if not wanted.isdecimal() or not int(wanted):
            raise SpanfoldError(f"SPANFOLD_JOBS is {wanted!r}; set it to a number of cores, such as 4")
        return int(wanted)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_BY_DEFAULT)


def in_threads(function: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """`map` that runs a bounded distance ahead of its consumer, for work that releases the GIL."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_processes(
    function: Callable[[T], R], items: Iterable[T], processes: int
) -> Generator[tuple[T, R], None, None]:
    """Each item with its result, for a module-level `function` that holds the GIL."""
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()

    def call(item: T) -> tuple[T, R]:
        worker = idle.get()
        try:
            return item, worker.call(function, item)
        finally:
            idle.put(worker)

    with contextlib.ExitStack() as running:
        for _ in range(processes):
            idle.put(running.enter_context(contextlib.closing(_Worker())))
        # Twice as many threads, so that an item is always waiting when a worker finishes.
        yield from in_threads(call, items, 2 * processes)


class _Worker:
    def __init__(self) -> None:
        # In a session of its own it does not see Ctrl-C; it ends when its input closes.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                "OPENBLAS_NUM_THREADS": "1",
            },
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        if sys.platform == "linux":
            import fcntl

            for pipe in (self._requests, self._replies):
                with contextlib.suppress(OSError):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def call(self, function: Callable[[Any], Any], item: object) -> Any:
        try:
            pickle.dump((function, item), self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
            result, error = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError) as lost:
            raise SpanfoldError(
                "a worker process was killed, perhaps for lack of memory; try again with SPANFOLD_JOBS=1"
            ) from lost
        if error:
            raise error
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with contextlib.suppress(OSError):
            self._requests.close()


def _serve() -> None:
    requests, replies = sys.stdin.buffer, open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt, pickle.UnpicklingError):
        while True:
            function, item = pickle.load(requests)
            try:
                reply: tuple[object, Exception | None] = function(item), None
            except Exception as error:
                reply = None, error
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
