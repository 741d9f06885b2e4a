import contextlib
import operator
import os
import subprocess
import sys
import threading
import time
from unittest import mock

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


@pytest.mark.skipif(sys.platform != "linux", reason="waits for a child without reaping it")
def test_a_worker_that_dies_while_idle_fails_no_call():
    with contextlib.closing(workers.Processes(1, calls_here=0)) as processes:
        worker = processes.call(operator.call, os.getpid)
        psutil.Process(worker).kill()
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
        assert processes.call(halve, 8) == 4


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


@pytest.mark.parametrize(("jobs", "most"), [("1", 0), ("2", 2)])
def test_threads_obey_the_number_of_jobs(monkeypatch, jobs, most):
    monkeypatch.setenv("SPANFOLD_JOBS", jobs)
    used = set(workers.in_threads(lambda _: time.sleep(0.01) or threading.get_ident(), range(12), 16))
    assert len(used - {threading.get_ident()}) == most


def arrow_threads(_):
    import pyarrow as pa

    return pa.cpu_count(), pa.io_thread_count()


def test_arrow_obeys_the_number_of_jobs_in_the_command_and_its_workers():
    code = "from spanfold.cli.startup import *; prepare_process(); import pyarrow as pa; "
    code += "print(pa.cpu_count(), pa.io_thread_count())"
    printed = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "SPANFOLD_JOBS": "3"})
    assert printed.split() == [b"3", b"3"]
    assert dict(workers.each_apart(arrow_threads, [0], 3)) == {0: (3, 3)}


def test_the_command_does_not_pay_for_importing_pandas():
    code = "from spanfold.cli.startup import *; prepare_process(); import pyarrow as pa; pa.array([1]); "
    subprocess.run([sys.executable, "-c", code + "sys.exit('pandas' in sys.modules)"], check=True)


def test_on_windows_a_worker_is_in_a_group_that_ignores_ctrl_c(monkeypatch):
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    with mock.patch.object(subprocess, "Popen", side_effect=OSError) as start, pytest.raises(OSError):
        workers.Processes(2, calls_here=0).call(int, "1")
    assert start.call_args.kwargs["creationflags"] == 0x200
