"""Where the conversions run: in local processes, or on a Dask cluster that someone has started."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from spanfold.dataset.task import Outcome, Task, convert
from spanfold.errors import SpanfoldError, warn
from spanfold.readers.input.locate import absolute
from spanfold.support import workers

Outcomes = Generator[tuple[Task, Outcome], None, None]
Runner = Callable[[Sequence[Task]], Outcomes]


def run_locally(tasks: Sequence[Task]) -> Outcomes:
    """One input needs no worker, which takes longer to start than a small file takes to convert."""
    return ((task, convert(task)) for task in tasks) if len(tasks) == 1 else _run_apart(tasks, workers.jobs())


def _run_apart(tasks: Sequence[Task], cores: int) -> Outcomes:
    with contextlib.closing(workers.each_apart(convert, tasks, cores)) as results:
        for task, result in results:
            yield task, result if isinstance(result, Outcome) else Outcome(error=f"{task.location}: {result}")


@contextlib.contextmanager
def runner(scheduler: str | None) -> Iterator[Runner]:
    if scheduler is None:
        yield run_locally
        return
    try:
        import distributed
    except ImportError as error:
        raise SpanfoldError("a scheduler needs Dask; install it with pip install distributed") from error
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise SpanfoldError(
            f"{scheduler}: cannot reach a Dask scheduler there ({cause}); check the address"
        ) from error
    with client:
        if not client.nthreads():
            warn(f"{scheduler}: the cluster has no workers yet; waiting for one")
        yield lambda tasks: _run_on(client, scheduler, tasks)


def _run_on(client: Any, scheduler: str, tasks: Sequence[Task]) -> Outcomes:
    import distributed

    sent = [
        dataclasses.replace(task, location=task.absolute, directory=absolute(task.directory))
        for task in tasks
    ]
    futures = dict(zip(client.map(_on_worker, sent, pure=False, key="spanfold"), tasks, strict=True))
    for future in distributed.as_completed(futures, loop=client.loop):
        task = futures.pop(future)
        try:
            outcome = future.result()
        except distributed.KilledWorker:
            outcome = Outcome(error=f"{task.location}: each Dask worker that took it died; see their logs")
        except CancelledError as error:
            raise SpanfoldError(
                f"{scheduler}: lost the Dask scheduler; run this again to convert the rest"
            ) from error
        except Exception as error:
            advice = "check that the workers have this release of spanfold"
            outcome = Outcome(error=f"{task.location}: failed on its Dask worker: {error!r}; {advice}")
        yield task, outcome


def _on_worker(task: Task) -> Outcome:
    """In a process of its own, a conversion neither holds the worker's GIL nor mixes up threads' warnings."""
    [(_, outcome)] = _run_apart([task], workers.jobs() if os.environ.get("SPANFOLD_JOBS") else 1)
    return outcome
