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
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from typing import Any, BinaryIO, TypeVar, cast

from spanfold.errors import SpanfoldError

T = TypeVar("T")
R = TypeVar("R")

_MOST_BY_DEFAULT = 8
# Each read of a pipe waits for the GIL, so beside a busy thread a small pipe takes nearly twice as long.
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
    """Runs calls that hold the GIL, from any thread, in up to `most` workers that have `cores` each.

    The first `calls_here` are not worth starting a worker for, and then neither is a lone worker.
    """

    def __init__(self, most: int, calls_here: int, cores: int = 1) -> None:
        self._calls, self._cores = itertools.count(), cores
        self._calls_here = math.inf if calls_here and most == 1 else calls_here
        self._started: list[_Worker] = []
        self._starting, self._closed = threading.Lock(), False
        self._idle: queue.LifoQueue[_Worker | None] = queue.LifoQueue()
        for _ in range(most):
            self._idle.put(None)

    def call(self, function: Callable[[T], R], item: T) -> R:
        """`function(item)`, for a module-level function. A worker that dies fails only its own call."""
        if next(self._calls) < self._calls_here:
            return function(item)
        worker = self._idle.get()
        try:
            with self._starting:
                if self._closed:
                    raise CancelledError
                if worker is None or not worker.is_alive():
                    self._started.append(worker := _Worker(self._cores))
            return worker.call(function, item)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        """Kills the calls in hand, and cancels those to come."""
        with self._starting:
            self._closed = True
        for worker in self._started:
            worker.close()


def each_apart(
    function: Callable[[T], R], items: Sequence[T], cores: int
) -> Generator[tuple[T, R | WorkerKilledError], None, None]:
    """Each item with its result as soon as it has one, for long calls that may start workers themselves.

    The calls share `cores`. Closing the generator kills the calls in hand.
    """
    most = max(1, min(cores, len(items)))
    with ThreadPoolExecutor(most) as pool, contextlib.closing(Processes(most, 0, cores // most)) as processes:
        calls = {pool.submit(processes.call, function, item): item for item in items}
        for call in as_completed(calls):
            error = call.exception()
            yield calls[call], error if isinstance(error, WorkerKilledError) else call.result()


class _Worker:
    def __init__(self, cores: int) -> None:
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

    def call(self, function: Callable[[T], R], item: T) -> R:
        try:
            pickle.dump((function, item), self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
            result, error = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError) as lost:
            self.close()
            raise WorkerKilledError(
                "a worker process was killed, perhaps for lack of memory; try again with SPANFOLD_JOBS=1"
            ) from lost
        if error:
            raise error
        return cast(R, result)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.kill()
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
