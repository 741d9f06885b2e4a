"""This release beside 1.0 and 1.1, taken from the repository's history: each opens what the other stores."""

import copy
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.model.columns import COMPUTED
from tests.readers.stored.tables import FROZEN_1_2, SUFFIXES
from tests.support import FIXTURES, ROOT, shared
from tests.traces import REAL_TRACES
from tools.freeze_v1 import ROWS_1_2

RELEASES = ("d174ab8285a08e3bd0f6ab86c0ceb73fc2bc3733", "ed398a67632db0adee67b447a66eca4bc097615e")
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


def unpacked(minor, tmp_path_factory):
    command = ["git", "-C", ROOT, "archive", "--format=zip", RELEASES[minor], "converters"]
    if not shutil.which("git") or (done := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("needs the repository's history")
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder := tmp_path_factory.mktemp("released"))
    script = "from spanfold.model.header import MINOR; print(MINOR)"
    assert python(folder / "converters", "-c", script) == f"{minor}\n"
    return folder / "converters"


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    return [unpacked(minor, tmp_path_factory) for minor in range(len(RELEASES))]


@pytest.fixture(scope="module")
def released(releases):
    return releases[0]


each_release = pytest.mark.parametrize("minor", range(len(RELEASES)), ids="1.{}".format)


@pytest.fixture(scope="module")
def current():
    return Path(spanfold.__file__).parent.parent


def shown(package, folder):
    return json.loads(python(package, PROGRAM, "show", folder))


@each_release
def test_what_a_release_stored_opens_whole(minor, releases, current, tmp_path):
    python(releases[minor], PROGRAM, "store", tmp_path, *INPUTS)
    then, now = shown(releases[minor], tmp_path), shown(current, tmp_path)
    assert len(then) == 11
    for found in now.values():
        counted, *_ = [found["columns"].pop(name) for name in COMPUTED]
        assert any(counted)
        for name in () if minor else NEW_COLUMNS:
            assert set(found["columns"].pop(name)) == {None}
    assert now == then


@pytest.fixture(scope="module")
def stored_now(current, tmp_path_factory):
    python(current, PROGRAM, "store", folder := tmp_path_factory.mktemp("now"), *INPUTS)
    return folder, shown(current, folder)


@each_release
def test_a_program_for_1_0_runs_and_each_release_opens_what_it_stores(minor, releases, stored_now):
    then, now = shown(releases[minor], stored_now[0]), copy.deepcopy(stored_now[1])
    assert len(now) == 11
    assert now["built.parquet"]["self"]["aten::mm"] == 950
    assert now["built.parquet"]["kept"] == ["aten::mm", "launch", "first token", "queue length"]
    for name, found in now.items():
        assert (found["header"].pop("formatVersion", "1.2"), found["problems"]) == ("1.2", [])
        assert then[name]["header"].pop("formatVersion") == "1.2"
        for source in () if minor else found["header"]["sources"]:
            source.pop("metadataRepeats", None)
        if name.endswith(".json"):  # there a release keeps only what it knows
            for column in COMPUTED if minor else (*COMPUTED, *NEW_COLUMNS):
                del found["columns"][column]
    assert then == now


@each_release
def test_a_release_keeps_the_new_columns_when_it_converts(minor, releases, tmp_path):
    script = """if True:
        import sys, spanfold
        for suffix in sys.argv[3:]:
            profile = spanfold.read(f"{sys.argv[1]}/profile.{suffix}", strict=True)
            profile.write(f"{sys.argv[2]}/a.{suffix}")"""
    python(releases[minor], "-c", script, FROZEN_1_2, tmp_path, *SUFFIXES)
    for suffix in SUFFIXES:
        assert spanfold.read(tmp_path / f"a.{suffix}", strict=True).table.to_pylist() == ROWS_1_2


def test_what_1_1_cut_or_merged_is_counted_anew(releases, tmp_path):
    builder = spanfold.Builder("engine")
    builder.span("outer", 0, 1000)
    builder.span("inner", 100, 300)
    builder.span("wait", 0, 1000, thread="monitor", role="function")
    builder.span("aten::mm", 500, 10, role="operator")
    builder.build().write(tmp_path / "new.parquet")
    script = """if True:
        import sys, spanfold
        new = spanfold.read(f"{sys.argv[1]}/new.parquet")
        for suffix in sys.argv[3:]:
            spanfold.cut(new, min_duration_ns=500).write(f"{sys.argv[1]}/cut.{suffix}")
            spanfold.merge([new, spanfold.read(sys.argv[2])]).write(f"{sys.argv[1]}/merged.{suffix}")"""
    python(releases[1], "-c", script, tmp_path, INPUTS[1], *SUFFIXES)
    assert pq.read_table(tmp_path / "cut.parquet")["counted_ns"].to_pylist() == [690, None]
    alone = pc.sum(spanfold.read(INPUTS[1]).table["counted_ns"]).as_py()
    for suffix in SUFFIXES:
        assert spanfold.read(tmp_path / f"cut.{suffix}").table["counted_ns"].to_pylist() == [1000, None]
        assert (
            pc.sum(spanfold.read(tmp_path / f"merged.{suffix}").table["counted_ns"]).as_py() == 1000 + alone
        )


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
    both = spanfold.merge([stored, spanfold.read(FROZEN_1_2 / "profile.arrow")]).table
    assert both["launch_op"].drop_null() == pa.chunked_array([["aten::mm"]])
    for command in (
        ["summary", old],
        ["diff", old, str(trace), "--fail-over", "1%"],
        ["report", old, "-o", str(tmp_path / "report.html")],
        ["convert", old, "-o", f"{tmp_path}/lake/"],
    ):
        assert main(command) == 0, capsys.readouterr().err
