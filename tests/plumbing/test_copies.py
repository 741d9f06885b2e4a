"""The copy that a library is given of a compressed input."""

import os
import subprocess
import sys
import tempfile

import pytest

from spanfold.support.files import temporary_path

KILLED = """
import os, signal
from spanfold.support.files import temporary_path
with temporary_path() as path:
    path.write_text("left")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_the_next_run_removes_a_killed_runs_copy_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with temporary_path() as in_use:
        in_use.write_text("in use")
        subprocess.run([sys.executable, "-c", KILLED], env=os.environ | {"TMPDIR": str(tmp_path)})
        assert sorted(path.read_text() for path in tmp_path.glob("*/*")) == ["in use", "left"]
        with temporary_path():
            assert list(tmp_path.glob("*/*")) == [in_use]
    assert not list(tmp_path.iterdir())
