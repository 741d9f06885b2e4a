"""However `convert` is stopped, it leaves no output, no scratch file and no process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.servers import eventually, has_ended
from tests.support import FIXTURES
from tests.traces import span

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="watches processes through /proc")

OUTPUTS = ("a.parquet", "b.json", "c.pftrace", "d.spanfold")
# So that workers start early, and have hundreds of pieces left when they are seen.
SMALL_PIECES = "from spanfold.readers.chrome.json import pieces; pieces.PIECE_BYTES = 1 << 16"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Large enough for worker processes and for scratch space on disk."""
    path = tmp_path_factory.mktemp("input") / "trace.json"
    events = [span(f"op{n % 97}", n * 10, 5, args={"note": os.urandom(200).hex()}) for n in range(120_000)]
    path.write_text(json.dumps({"traceEvents": events}))
    return path


class Run:
    def __init__(self, source, folder, outputs=OUTPUTS, jobs=2, **options):
        self.out, self.scratch = folder / "out", folder / "scratch"
        self.out.mkdir(exist_ok=True)
        self.scratch.mkdir(exist_ok=True)
        (self.out / OUTPUTS[0]).write_text("earlier")
        (folder / "sitecustomize.py").write_text(SMALL_PIECES)
        command = [sys.executable, "-m", "spanfold", "convert", source]
        command += [word for name in outputs for word in ("-o", f"{self.out}/{name}")]
        variables = {"TMPDIR": str(self.scratch), "SPANFOLD_JOBS": str(jobs), "PYTHONPATH": str(folder)}
        variables["PYTHONDONTWRITEBYTECODE"] = "1"  # a limit on file size would cut the cached bytecode short
        self.process = psutil.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | variables,
            start_new_session=True,
            **options,
        )
        self.workers = []

    def until_decoding(self, workers=2):
        self._until(lambda: len(self.process.children(recursive=True)) >= workers)
        self.workers = self.process.children(recursive=True)

    def until_second_output(self):
        def outputs():
            links = Path(f"/proc/{self.process.pid}/fd").iterdir()
            return sum(os.path.realpath(link).startswith(f"{self.out}/") for link in links)

        self._until(lambda: outputs() >= 2)

    def _until(self, condition):
        def reached():
            assert self.process.poll() is None, self.process.stderr.read()
            try:
                return condition()
            except FileNotFoundError:
                return False

        eventually(reached)

    def ending(self):
        """The exit code and the lines on stderr, once nothing is seen to be left."""
        lines = self.process.communicate(timeout=90)[1].strip().splitlines()
        eventually(lambda: all(map(has_ended, self.workers)))
        left = {path.name: path.stat().st_size for path in self.out.rglob("*") if path.is_file()}
        assert left == {OUTPUTS[0]: len("earlier")}
        assert not list(self.scratch.iterdir())
        return self.process.returncode, lines


@pytest.mark.parametrize("moment", ["until_decoding", "until_second_output"])
@pytest.mark.parametrize("sent", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal(trace, tmp_path, moment, sent):
    run = Run(trace, tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    getattr(run, moment)()
    run.process.send_signal(getattr(signal, sent))
    assert run.ending() == ((-9, []) if sent == "SIGKILL" else (130, ["error: interrupted"]))


@pytest.mark.parametrize("sent", ["SIGTERM", "SIGKILL"])
def test_a_signal_ends_the_workers_of_a_datasets_workers(trace, tmp_path, sent):
    for name in ("a.json", "b.json"):  # one input would get no worker
        (tmp_path / name).symlink_to(trace)
    run = Run(tmp_path / "*.json", tmp_path, ["lake/"], jobs=4)
    run.until_decoding(workers=3)
    run.process.send_signal(getattr(signal, sent))
    assert run.ending() == ((-9, []) if sent == "SIGKILL" else (130, ["error: interrupted"]))


def test_a_killed_worker(trace, tmp_path):
    run = Run(trace, tmp_path)
    run.until_decoding()
    run.workers[0].kill()

    def has_failed():
        """A worker that was idle is replaced. Its successor starts with a call in hand."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for successor in set(run.process.children()) - set(run.workers):
                successor.kill()
        return run.process.poll() is not None

    eventually(has_failed)
    code, [line] = run.ending()
    assert code == 2
    assert line.startswith("error: a worker process was killed")


@pytest.mark.parametrize(
    ("megabytes", "cause"), [(1, "cannot write scratch data"), (53, "b.json: cannot write it")]
)
def test_a_full_disk(trace, tmp_path, megabytes, cause):
    import resource

    limit = (megabytes * 10**6,) * 2
    code, [line] = Run(
        trace, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    ).ending()
    assert code == 2
    assert line.startswith("error: ")
    assert cause in line


@pytest.mark.parametrize("name", [*OUTPUTS, "e.arrow", "f.json.gz", "g.json.zst", "lake/"])
def test_each_writer_on_a_full_disk(tmp_path, name):
    import resource

    run = Run(
        FIXTURES / "tiny-transformer.json.gz",
        tmp_path,
        [name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    code, lines = run.ending()
    assert code == 2
    assert len(lines) == (2 if name == "lake/" else 1)
    assert "cannot write it: File too large" in lines[0]
