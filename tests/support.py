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

# Like those of `samples`, these are paths for `shared`.
GPU_FIXTURES = sorted(path.relative_to(ROOT).as_posix() for path in FIXTURES.glob("gpu/**/*.gz"))
TRAINING_FIXTURES = [name for name in GPU_FIXTURES if "/train/" in name]

LOSSES = (
    "select name, value from stats where value > 0"
    " and name not like '%duration_ns' and name != 'clock_sync_cache_miss'"
)


def shared(relative):
    """A file of the outside material, read in place, or a fixture. The test is skipped without it."""
    if relative in GPU_FIXTURES:
        return ROOT / relative
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs {relative} in {SHARED}")
    return path


def samples(*patterns):
    """The outside files that match, as paths for `shared`, to parametrize a test with.

    A pattern that matches nothing stands for itself, so its test is collected and `shared` skips it.
    """
    return [
        name
        for pattern in patterns
        for name in sorted(path.relative_to(SHARED).as_posix() for path in SHARED.glob(pattern)) or [pattern]
    ]


def listed_cases(relative):
    """The list in an outside JSON file, to parametrize a test with. Without it, one skipped case."""
    if (SHARED / relative).exists():
        return json.loads((SHARED / relative).read_bytes())
    return [pytest.param(None, id=relative, marks=pytest.mark.skip(reason=f"needs {relative} in {SHARED}"))]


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
