"""What tests share: the sample files, the command line and the real Perfetto."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
SHARED = Path(os.environ.get("SPANFOLD_SHARED", ROOT.parent / "shared"))

LOSSES = (
    "select name, value from stats where value > 0"
    " and name not like '%duration_ns' and name != 'clock_sync_cache_miss'"
)


def shared(relative):
    """A file of the outside material, read in place. The test is skipped without it."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs {relative} in {SHARED}")
    return path


def samples(pattern):
    """The outside files that match, as paths for `shared`, to parametrize a test with."""
    return sorted(path.relative_to(SHARED).as_posix() for path in SHARED.glob(pattern))


def cli(*arguments, **options):
    """Run `spanfold` as a user would."""
    command = [sys.executable, "-m", "spanfold", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, **{"encoding": "utf-8", "timeout": 300, **options})


def perfetto_sql(trace, *queries):
    """The rows of each query, from Perfetto's own trace processor."""
    tool = shared("tools/perfetto-sql")
    if not shutil.which("node"):
        pytest.skip("needs node")
    result = subprocess.run(["node", tool, trace, *queries], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.split("\n") if line]
