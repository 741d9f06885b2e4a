"""This release beside 1.0, taken from the repository's history: each opens what the other stores."""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.cli.main import main
from tests.readers.stored.tables import FROZEN_1_1, SUFFIXES
from tests.support import FIXTURES, ROOT, shared
from tests.traces import REAL_TRACES
from tools.freeze_v1 import ROWS_1_1

RELEASE = "d174ab8285a08e3bd0f6ab86c0ceb73fc2bc3733"
PROGRAM = Path(__file__).with_name("program_1_0.py")
INPUTS = (FIXTURES / "tiny-transformer.json.gz", FIXTURES / "kt/lora.json")
NEW_COLUMNS = ("launch_op", "launch_shape")


def python(package, *arguments):
    """What Python prints with the spanfold of the folder `package`."""
    environment = os.environ | {"PYTHONPATH": str(package)}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    command = ["git", "-C", ROOT, "archive", "--format=zip", RELEASE, "converters"]
    if not shutil.which("git") or (done := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("needs the repository's history")
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder := tmp_path_factory.mktemp("released"))
    script = "from spanfold.model.header import MINOR; print(MINOR)"
    assert python(folder / "converters", "-c", script) == "0\n"
    return folder / "converters"


@pytest.fixture(scope="module")
def current():
    return Path(spanfold.__file__).parent.parent


def shown(package, folder):
    return json.loads(python(package, PROGRAM, "show", folder))


def test_what_1_0_stored_opens_whole(released, current, tmp_path):
    python(released, PROGRAM, "store", tmp_path, *INPUTS)
    then, now = shown(released, tmp_path), shown(current, tmp_path)
    assert len(then) == 11
    for found in now.values():
        assert [set(found["columns"].pop(name)) for name in NEW_COLUMNS] == [{None}, {None}]
    assert now == then


def test_a_program_for_1_0_runs_and_1_0_opens_what_it_stores(released, current, tmp_path):
    python(current, PROGRAM, "store", tmp_path, *INPUTS)
    then, now = shown(released, tmp_path), shown(current, tmp_path)
    assert len(now) == 11
    assert now["built.parquet"]["self"]["aten::mm"] == 950
    assert now["built.parquet"]["kept"] == ["aten::mm", "launch", "first token", "queue length"]
    for name, found in now.items():
        assert (found["header"]["formatVersion"], found["problems"]) == ("1.1", [])
        for source in found["header"]["sources"]:
            source.pop("metadataRepeats", None)
        for column in NEW_COLUMNS if name.endswith(".json") else ():  # there 1.0 keeps only what it knows
            del found["columns"][column]
    assert then == now


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_1_0_keeps_the_new_columns_when_it_converts(suffix, released, tmp_path):
    again = tmp_path / f"again.{suffix}"
    python(released, "-m", "spanfold", "convert", "--strict", FROZEN_1_1 / f"profile.{suffix}", "-o", again)
    assert spanfold.read(again, strict=True).table.to_pylist() == ROWS_1_1


def test_the_spans_of_real_traces_are_those_of_1_0(released, current):
    script = """if True:
        import hashlib, sys, pyarrow as pa, pyarrow.compute as pc, pyarrow.csv, spanfold
        for path in sys.argv[1:]:
            spans = spanfold.read(path).table.filter(pc.field("kind") == "span")
            for name in ("id", "parent_id", "launch_id", "name", "start_ns", "duration_ns", "args"):
                pa.csv.write_csv(spans.select([name]), text := pa.BufferOutputStream())
                print(path, name, len(spans), hashlib.sha256(text.getvalue()).hexdigest())"""
    shared("formats/kineto")
    then, now = (python(each, "-c", script, *map(shared, REAL_TRACES)) for each in (released, current))
    assert (len(REAL_TRACES), now.splitlines()) == (20, then.splitlines())


def test_analyses_do_not_need_the_new_columns(released, tmp_path, capsys):
    trace, old = shared("formats/kineto/traces/alexnet.json.gz"), str(tmp_path / "old.parquet")
    python(released, "-m", "spanfold", "convert", trace, "-o", old)
    assert not set(NEW_COLUMNS) & set(pq.read_schema(old).names)
    stored, fresh = spanfold.read(old), spanfold.read(trace)
    for by in ("op", "shape", "name"):
        table = spanfold.summary(stored, by)
        assert (table.num_rows > 0, table) == (True, spanfold.summary(fresh, by))
    assert spanfold.device_summary(stored) == spanfold.device_summary(fresh)
    both = spanfold.merge([stored, spanfold.read(FROZEN_1_1 / "profile.arrow")]).table
    assert both["launch_op"].drop_null() == pa.chunked_array([["aten::mm"]])
    for command in (
        ["summary", old],
        ["diff", old, str(trace), "--fail-over", "1%"],
        ["report", old, "-o", str(tmp_path / "report.html")],
        ["convert", old, "-o", f"{tmp_path}/lake/"],
    ):
        assert main(command) == 0, capsys.readouterr().err
