"""A dataset keeps every recording, with its labels."""

import gzip
import io
import itertools
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.dataset import store
from spanfold.producers.runs import runs
from tests.dataset.runs import files, put, query, trace
from tests.dataset.test_engines import ENGINES
from tests.support import FIXTURES, ROOT

pytestmark = pytest.mark.usefixtures("in_process")
RELEASES = {
    "1.0": "d174ab8285a08e3bd0f6ab86c0ceb73fc2bc3733",
    "1.1": "ed398a67632db0adee67b447a66eca4bc097615e",
}
COMMITS = "run, name, labels->>'commit'"
_TIMES = itertools.count(1)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(path, content):
    os.utime(put(path, content), (next(_TIMES),) * 2)


def convert(*arguments):
    assert main(["convert", "out", "-o", "lake/", *arguments]) == 0


def test_each_night_at_one_path_is_kept_in_order(tmp_path, capsys):
    for night in range(1, 13):
        for rank in (0, 1):
            record(tmp_path / f"out/{rank}.json", trace(f"night {night}", rank))
        convert("--label", f"commit=c{night}")
    assert "out/0.json and 1 more: a new recording; the earlier one is kept as the run out~11" in (
        capsys.readouterr().out.replace(os.sep, "/")
    )
    names = [*(f"out~{night}" for night in range(1, 12)), "out"]
    expected = [(run, f"night {night}", f"c{night}") for night, run in enumerate(names, 1)]
    assert query("lake", COMMITS) == sorted(expected * 2)
    assert list(runs(spanfold.read("lake")).values()) == [name for name in names for _ in "01"]
    for engine in ENGINES.values():
        assert sorted(row["run"] for row in engine("lake")) == sorted(names * 2)


def test_ranks_that_are_stored_one_at_a_time_stay_one_run(tmp_path):
    for night, rank in itertools.product("abc", (0, 1)):
        record(tmp_path / f"out/{rank}.json", trace(night, rank))
        spanfold.write_dataset(f"out/{rank}.json", "lake")
    assert query("lake", "run, name") == sorted([("out~1", "a"), ("out~2", "b"), ("out", "c")] * 2)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("name", "expected"), [("a", ["a"] * 5), ("b", ["a"] * 2 + ["b"] * 5)])
def test_a_trace_that_was_cut_short_is_replaced_only_by_its_whole(tmp_path, pack, name, expected):
    whole = b'{"traceEvents": [' + trace("a", spans=5).partition(b"[")[2]
    record(tmp_path / "out/t.json", pack(whole[: whole.index(b"20.002")]))
    convert()
    record(tmp_path / "out/t.json", pack(whole.replace(b'"a"', f'"{name}"'.encode())))
    convert()
    assert [name for (name,) in query("lake", "name")] == expected


def test_a_trace_that_is_complete_by_the_next_night_is_stored_once(tmp_path):
    whole = b'{"baseTimeNanoseconds": 1700000000000000000, "traceEvents": ['
    whole += trace("a", spans=5).partition(b"[")[2]
    for night, content in enumerate((whole[: whole.index(b"20.002")], whole)):
        record(tmp_path / "out/t.json", content)
        convert(f"--label=commit={night}")
    assert query("lake", COMMITS) == [("out", "a", "1")] * 5


def test_equal_content_is_one_recording_for_each_set_of_labels(tmp_path):
    for labels in ([], [], ["--label=commit=a"], ["--label=commit=a"], ["--label=commit=b"]):
        record(tmp_path / "out/t.json", trace("t"))
        convert(*labels)
    assert query("lake", COMMITS) == [("out", "t", "b"), ("out~1", "t", None), ("out~2", "t", "a")]
    ids = dict(query("lake", "run, source_id"))
    assert len(set(ids.values())) == 3
    assert ids["out~1"] == spanfold.read("out/t.json").header.sources[0].id


def test_a_touched_recording_that_is_given_no_labels_keeps_its_own(tmp_path):
    for name, labels in (("a", ["--label=commit=a"]), ("a", []), ("b", [])):
        record(tmp_path / "out/t.json", trace(name))
        convert(*labels)
    assert query("lake", COMMITS) == [("out", "b", None), ("out~1", "a", "a")]


@pytest.mark.parametrize(("first", "then"), [(["--label=commit=a"], ["--redact"]), (["--redact"], [])])
def test_redacted_and_whole_runs_are_not_mixed(tmp_path, capsys, first, then):
    record(tmp_path / "out/t.json", trace("a"))
    convert(*first)
    before = files(tmp_path / "lake")
    assert main(["convert", "out", "-o", "lake/", *then]) == 2
    assert f"lake/: this dataset is {'not ' * bool(then)}redacted" in capsys.readouterr().err
    assert files(tmp_path / "lake") == before


@pytest.mark.skipif(sys.platform == "win32", reason="has no such permissions")
@pytest.mark.parametrize("in_process", [False], indirect=True)
def test_a_night_needs_no_worker_and_is_as_private_as_the_last(tmp_path, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    for night in "ab":
        for path in tmp_path.rglob("*.parquet"):
            path.chmod(0o600)
        record(tmp_path / "out/t.json", trace(night))
        convert()
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.parquet")] == [0o600] * 2


def test_a_growing_folder_keeps_its_labels(tmp_path, capsys):
    for night, options in (("a", []), ("b", []), ("c", ["--drop-python"])):
        record(tmp_path / f"out/{night}.json", trace(night))
        convert("--label", f"commit={night}", *options)
    assert "2 inputs already stored and unchanged" in capsys.readouterr().err
    assert query("lake", COMMITS) == [("out", night, night) for night in "abc"]


def test_a_growing_folder_of_rocprofv3_csv_stores_each_process_once(tmp_path):
    times = "Correlation_Id,Start_Timestamp,End_Timestamp"
    for night in (1, 2):
        kernels = f"Kernel_Name,Agent_Id,{times}\nk{night},Agent 1,1,20,30\n"
        record(tmp_path / f"out/{night}_kernel_trace.csv", kernels.encode())
        calls = f"Domain,Function,{times}\nHIP_RUNTIME_API,hipLaunchKernel,1,10,15\n"
        record(tmp_path / f"out/{night}_hip_api_trace.csv", calls.encode())
        convert("--label", f"commit={night}")
    rows = query("lake", COMMITS + ", launch_id is not null")
    assert [row for row in rows if row[1][0] == "k"] == [("out", "k1", "1", True), ("out", "k2", "2", True)]


def test_a_copy_of_a_dataset_keeps_its_runs_apart(tmp_path):
    for night in "ab":
        record(tmp_path / "out/t.json", trace(night))
        convert()
    spanfold.write_dataset("lake", "copy")
    assert sorted(runs(spanfold.read("copy")).values()) == ["out", "out~1"]


@pytest.mark.parametrize("step", ["move", "put"])
@pytest.mark.parametrize("is_done", [False, True])
def test_a_stop_at_any_step_loses_nothing(tmp_path, monkeypatch, step, is_done):
    def stop(*arguments, act=getattr(store.Store, step), **options):  # noqa: B008
        if is_done:
            act(*arguments, **options)
        raise KeyboardInterrupt

    for night in "ab":
        record(tmp_path / "out/t.json", trace(night))
        convert()
    record(tmp_path / "out/t.json", trace("c"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store.Store, step, stop)
        spanfold.write_dataset("out", "lake")
    assert query("lake", "name")[:2] == [("a",), ("b",)]
    convert()
    record(tmp_path / "out/t.json", trace("d"))
    convert()
    assert query("lake", "run, name") == [("out", "d"), ("out~1", "a"), ("out~2", "b"), ("out~3", "c")]


def test_where_chooses_the_inputs_of_a_dataset(tmp_path):
    for rank in (0, 1):
        record(tmp_path / f"out/{rank}.json", trace("t", rank))
    assert len(spanfold.write_dataset("out", "new/deep/lake", where={"rank": 1}).skipped) == 1
    assert query("new/deep/lake", "rank") == [(1,)]


@pytest.mark.parametrize("release", RELEASES)
def test_a_dataset_of_an_earlier_release_gets_the_new_columns(tmp_path, release):
    command = ["git", "-C", ROOT, "archive", "--format=zip", RELEASES[release], "converters"]
    if not shutil.which("git") or (done := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("needs the repository's history")
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall("old")
    contents = {"gone": "a", "copy": "a", "same": "b", "changed": "c"}
    for name, content in contents.items():
        record(tmp_path / f"out/{name}.json", trace(content, spans=2))
    shutil.copy(FIXTURES / "kt/lora.json", "out/totals.json")
    totals = sum(filter(None, spanfold.read("out/totals.json").table["counted_ns"].to_pylist()))
    command = [sys.executable, "-m", "spanfold", "convert", "out", "-o", "lake/"]
    subprocess.run(
        command, env=os.environ | {"PYTHONPATH": "old/converters", "SPANFOLD_JOBS": "1"}, check=True
    )
    for name in ("gone", "copy", "totals"):
        (tmp_path / f"out/{name}.json").unlink()
    record(tmp_path / "out/changed.json", trace("d", spans=2))
    convert("--label", "commit=new")
    for engine in ENGINES.values():
        rows = engine("lake")
        # Four traces of two spans of 5 us. pandas makes null a NaN.
        assert sum(row["counted_ns"] for row in rows if (row["counted_ns"] or 0) > 0) == 40_000 + totals
        assert {row["name"] for row in rows if isinstance(row["labels"], str)} == {"d"}
    before = files(tmp_path / "lake")
    convert()
    assert files(tmp_path / "lake") == before


def test_many_small_files_are_read_whole_and_in_order(tmp_path):
    for number in range(70):
        record(tmp_path / f"out/{number}/t.json", trace(str(number), rank=number % 2))
    convert("--label", "commit=a")
    table = spanfold.read("lake").table
    assert table["name"].to_pylist() == [str(number) for rank in (0, 1) for number in range(rank, 70, 2)]
    assert set(table["labels"].to_pylist()) == {'{"commit":"a"}'}
    assert set(table["counted_ns"].to_pylist()) == {5000}
