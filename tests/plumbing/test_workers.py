import contextlib
import operator
import os
import time

import psutil
import pytest

from spanfold.support import workers


def halve(number):
    if number == 3:
        os._exit(1)
    print("a library's chatter")
    return number / 2


def test_a_worker_that_dies_fails_only_its_item():
    results = dict(workers.each_apart(halve, range(7), 2))
    assert isinstance(results.pop(3), workers.WorkerKilledError)
    assert results == {number: number / 2 for number in (0, 1, 2, 4, 5, 6)}


@pytest.mark.parametrize(("items", "cores", "each"), [(1, 4, "4"), (2, 5, "2"), (3, 2, "1")])
def test_calls_share_the_cores(items, cores, each):
    results = workers.each_apart(os.getenv, ["SPANFOLD_JOBS"] * items, cores)
    assert [value for _, value in results] == [each] * items


def test_closing_kills_the_calls_in_hand():
    before = psutil.Process().children()
    results = workers.each_apart(time.sleep, [0, 3600, 3600, 3600], 2)
    assert next(results) == (0, None)
    results.close()
    assert psutil.Process().children() == before


def test_workers_start_after_the_first_calls_and_pass_errors_on():
    with contextlib.closing(workers.Processes(2, calls_here=1)) as processes:
        here = [processes.call(operator.call, os.getpid) == os.getpid() for _ in range(3)]
        with pytest.raises(ValueError, match="'x'"):
            processes.call(int, "x")
    assert here == [True, False, False]
