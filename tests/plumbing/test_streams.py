"""Standard streams that are full, closed or not read, and outputs that cannot be reached."""

import os
import subprocess
import sys

import pytest

from tests.support import FIXTURES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses a shell and /dev/full")


def run(line, folder, **options):
    command = ["sh", "-c", f'exec "$0" -m spanfold {line}', sys.executable, FIXTURES / "kt/lora.json"]
    result = subprocess.run(command, cwd=folder, stderr=subprocess.PIPE, text=True, **options)
    return result.returncode, result.stderr.splitlines()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('summary "$1" > /dev/full', "standard output: cannot write it: No space left"),
        ('convert "$1" -o - --to parquet > /dev/full', "standard output: cannot write it: No space left"),
        ("--help > /dev/full", "standard output: cannot write it: No space left"),
        ('info "$1" >&-', "standard output is closed"),
        ("convert - -o t.json <&-", "standard input is closed"),
        ('convert "$1" -o loop.json', "loop.json: cannot write it: Too many levels of symbolic links"),
        ('convert "$1" -o loop.json/lake/', "Too many levels of symbolic links"),
    ],
)
def test_a_failure_is_one_line(tmp_path, line, cause):
    (tmp_path / "loop.json").symlink_to("loop.json")
    code, [message] = run(line, tmp_path)
    assert (code, [path.name for path in tmp_path.iterdir()]) == (2, ["loop.json"])
    assert cause in message


@pytest.mark.parametrize("streams", ["<&- >&- 2>&-", "2> /dev/full"])
def test_streams_that_are_not_needed_may_be_missing(tmp_path, streams):
    assert run(f'convert "$1" -o t.folded {streams}', tmp_path) == (0, [])  # which has a warning
    assert (tmp_path / "t.folded").read_text().startswith("step ")


@pytest.mark.parametrize("line", ['summary "$1"', 'convert "$1" -o - --to chrome', "--help"])
def test_a_closed_pipe_is_not_a_failed_check(tmp_path, line):
    unread, pipe = os.pipe()
    os.close(unread)
    with os.fdopen(pipe, "wb") as output:
        assert run(line, tmp_path, stdout=output) == (141, [])
