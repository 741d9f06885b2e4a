"""Spreading work over the machine's cores, with results in order.

Worker processes are fresh interpreters that import only the function they are given. `multiprocessing`
would either fork, which is unsafe beside CUDA and threads, or run the caller's script again.
"""

import contextlib
import itertools
import math
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any, BinaryIO, TypeVar

from spanfold.errors import SpanfoldError

T = TypeVar("T")
R = TypeVar("R")

_MOST_BY_DEFAULT = 8
_PIPE_BYTES = 1 << 20


class WorkerKilledError(SpanfoldError):
    """A worker process ended in the middle of a call."""


def jobs() -> int:
    """How many cores to use: `SPANFOLD_JOBS`, or those that this process may run on."""
    if wanted := os.environ.get("SPANFOLD_JOBS"):
        if not wanted.isdecimal() or not int(wanted):
            raise SpanfoldError(f"SPANFOLD_JOBS is {wanted!r}; set it to a number of cores, such as 4")
        return int(wanted)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_BY_DEFAULT)


def at_most_jobs(threads: int) -> int:
    """Threads that mostly wait may outnumber the cores, but not a `SPANFOLD_JOBS` that someone has set."""
    return min(threads, jobs()) if os.environ.get("SPANFOLD_JOBS") else threads


def in_threads(function: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """`map` that runs a bounded distance ahead of its consumer, for work that releases the GIL."""
    if at_most_jobs(2) == 1:
        yield from map(function, items)
        return
    threads = at_most_jobs(threads)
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


class Processes:
    """Runs calls that hold the GIL, from any thread. Workers start only once there are many such calls."""

    def __init__(self, most: int, calls_here: int) -> None:
        self._calls = itertools.count()
        self._calls_here = calls_here if most > 1 else math.inf
        self._started: list[_Worker] = []
        self._idle: queue.LifoQueue[_Worker | None] = queue.LifoQueue()
        for _ in range(most):
            self._idle.put(None)

    def call(self, function: Callable[[T], R], item: T) -> R:
        """`function(item)`, for a module-level function."""
        if next(self._calls) < self._calls_here:
            return function(item)
        worker = self._idle.get()
        try:
            if worker is None:
                self._started.append(worker := _Worker())
            result: R = worker.call(function, item)
            return result
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._started:
            worker.close()


def each_apart(
    function: Callable[[T], R], items: Sequence[T], cores: int
) -> Generator[tuple[T, R | WorkerKilledError], None, None]:
    """Each item with its result as soon as it has one, for long calls that may start workers themselves.

    The calls share `cores`. A worker that dies fails its own item and is replaced. Closing the generator
    kills the calls in hand.
    """
    processes = max(1, min(cores, len(items)))
    mine, starting, stopped = threading.local(), threading.Lock(), False

    def call(item: T) -> tuple[T, R | WorkerKilledError]:
        with starting:
            if not stopped and not (hasattr(mine, "worker") and mine.worker.alive()):
                mine.worker = _Worker(cores // processes)
                started.append(mine.worker)
        try:
            return item, mine.worker.call(function, item)
        except WorkerKilledError as killed:
            mine.worker.close()
            return item, killed

    started: list[_Worker] = []
    pool = ThreadPoolExecutor(processes)
    try:
        for done in as_completed([pool.submit(call, item) for item in items]):
            yield done.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        with starting:
            stopped = True
        for worker in started:
            worker.kill()
        pool.shutdown()
        for worker in started:
            worker.close()


class _Worker:
    def __init__(self, cores: int = 1) -> None:
        # In a session of its own, or on Windows a group, it does not see Ctrl-C. It ends with its input.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                "OPENBLAS_NUM_THREADS": "1",
                "SPANFOLD_JOBS": str(cores),
            },
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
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
            raise WorkerKilledError(
                "a worker process was killed, perhaps for lack of memory; try again with SPANFOLD_JOBS=1"
            ) from lost
        if error:
            raise error
        return result

    def alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._replies.close()
        with contextlib.suppress(OSError):
            self._requests.close()


def serve() -> None:
    """The life of a worker process."""
    from spanfold.support.tuning import tune_process

    requests, replies = _take(0, "rb"), _take(1, "wb")
    tune_process()
    calls: queue.SimpleQueue[tuple[Callable[[Any], Any], Any]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, calls.put), daemon=True).start()
    with contextlib.suppress(OSError, KeyboardInterrupt):
        while True:
            function, item = calls.get()
            try:
                reply: tuple[object, Exception | None] = function(item), None
            except Exception as error:
                reply = None, error
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
    os._exit(0)


def _take(descriptor: int, mode: str) -> Any:
    """A standard stream, moved to where no library's reading or printing can reach it."""
    stream = os.fdopen(os.dup(descriptor), mode)
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    return stream


def _listen(requests: BinaryIO, accept: Callable[[Any], None]) -> None:
    """Ends the process as soon as its parent has gone, even in the middle of a call."""
    try:
        while True:
            accept(pickle.load(requests))
    except (EOFError, OSError, pickle.UnpicklingError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
