import subprocess
import sys

import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import spanfold
from tests.dataset.runs import put, trace
from tests.servers import HOST, dask_cluster, eventually, free_ports, has_ended

distributed = pytest.importorskip("distributed")


def test_a_cluster_that_loses_a_worker_writes_what_a_local_run_does(s3, tmp_path):
    at = s3.prefix()
    inputs = {f"job{n % 2}/rank{n}.json": trace(f"op{n}", n, spans=100) for n in range(4)}
    inputs |= {"bad.parquet": b"PAR1", "torn.json": trace("torn", spans=9)[:400]}
    for name, content in inputs.items():
        s3.put(f"{at}/runs/{name}", content)
        put(tmp_path / "runs" / name, content)
    with dask_cluster(tmp_path) as (address, scheduler, workers):
        command = ["spanfold", "convert", f"{at}/runs/", "-o", f"{at}/lake/", "--scheduler", address]
        run = psutil.Popen([sys.executable, "-m", *command], stderr=subprocess.PIPE, text=True)
        [conversion] = eventually(workers[0].children)
        workers[0].kill()
        lines = run.communicate(timeout=240)[1].splitlines()
        eventually(lambda: has_ended(conversion))
        again = spanfold.write_dataset(f"{at}/runs/job*", f"{at}/lake/", scheduler=address)
        assert (len(again.unchanged), again.converted) == (4, [])

        command = [
            "spanfold",
            "convert",
            tmp_path / "runs",
            "-o",
            f"{tmp_path}/lost/",
            "--scheduler",
            address,
        ]
        lost = psutil.Popen([sys.executable, "-m", *command], stderr=subprocess.PIPE, text=True)
        eventually(workers[1].children)
        scheduler.kill()
        [line] = lost.communicate(timeout=240)[1].splitlines()
        assert line.startswith(f"error: {address}: lost the Dask scheduler")
    assert run.returncode == 2
    assert {tuple(line.split(": ")[:2]) for line in lines[:-1]} == {
        ("warning", f"{at}/runs/torn.json"),
        ("error", f"{at}/runs/bad.parquet"),
    }
    with pytest.warns(spanfold.SpanfoldWarning):
        spanfold.write_dataset(tmp_path / "runs", tmp_path / "lake")
    local = pq.read_table(tmp_path / "lake")
    assert local.filter(pc.field("name") != "torn").num_rows == 400
    assert pq.read_table(f"{at[5:]}/lake", filesystem=s3.files).equals(local)
    assert len(s3.keys(f"{at}/lake")) == 5
    assert spanfold.read(f"{at}/lake/") == spanfold.read(tmp_path / "lake")


def test_a_scheduler_that_is_not_there_is_named(tmp_path):
    import dask

    address = f"tcp://{HOST}:{free_ports(1)[0]}"
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
        pytest.raises(spanfold.SpanfoldError, match=f"{address}: cannot reach a Dask scheduler"),
    ):
        spanfold.write_dataset(put(tmp_path / "t.json", trace("a")), tmp_path / "lake", scheduler=address)
