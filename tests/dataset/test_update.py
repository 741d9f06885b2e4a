import base64
import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.model import header
from spanfold.model.columns import COMPUTED
from tests.dataset.runs import files, put, query, trace
from tests.servers import eventually

pytestmark = pytest.mark.usefixtures("in_process")
real_processes = pytest.mark.parametrize("in_process", [False], indirect=True)


@pytest.fixture
def runs(tmp_path):
    put(tmp_path / "runs/x/0.json", trace("a", 0))
    put(tmp_path / "runs/x/1.json", trace("b", 1))
    put(tmp_path / "runs/y/0.json", trace("c", 0))
    return tmp_path / "runs"


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


ROWS = [("x", "0.json", "a"), ("x", "1.json", "b"), ("y", "0.json", "c")]


def write(sources, lake, **options):
    """The report's lists that are not empty, with the last two steps of each path."""
    with warnings.catch_warnings(action="ignore"):
        report = vars(spanfold.write_dataset(sources, lake, **options))
    return {k: ["/".join(Path(path).parts[-2:]) for path in paths] for k, paths in report.items() if paths}


def test_only_what_is_new_or_changed_is_converted(runs, lake):
    assert write(runs, lake) == {"converted": ["x/0.json", "x/1.json", "y/0.json"]}
    before = files(lake)
    assert write(runs, lake) == {"unchanged": ["x/0.json", "x/1.json", "y/0.json"]}
    assert files(lake) == before
    put(runs / "x/1.json", trace("B", 1))
    os.utime(runs / "x/1.json", (1, 1))
    put(runs / "z/0.json", trace("d"))
    assert write(runs, lake)["converted"] == ["x/1.json", "z/0.json"]
    assert query(lake, "name") == [("B",), ("a",), ("b",), ("c",), ("d",)]


def test_other_options_or_another_format_version_convert_again(runs, lake, monkeypatch):
    write(runs, lake)
    assert len(write(runs, lake, ranks=[1])["converted"]) == 3
    assert query(lake) == [ROWS[1]]
    assert len(write(runs, lake, ranks=1)["unchanged"]) == 3
    assert len(write(runs, lake)["converted"]) == 3
    assert query(lake) == ROWS
    monkeypatch.setattr(header, "MINOR", header.MINOR + 1)
    assert len(write(runs, lake)["converted"]) == 3


def test_a_cut_applies_to_each_file_and_may_empty_one(runs, lake, capsys):
    put(runs / "x/0.json", trace("a", spans=3))
    assert main(["convert", str(runs), "-o", f"{lake}/", "--categories", "a", "--window", "8us..12us"]) == 0
    assert query(lake) == [ROWS[0]]
    assert capsys.readouterr().err.count("keeps nothing") == 2


def test_the_file_of_an_input_that_has_gone_stays(runs, lake):
    write(runs, lake)
    shutil.rmtree(runs / "y")
    assert write(runs, lake) == {"unchanged": ["x/0.json", "x/1.json"]}
    assert query(lake) == ROWS


def test_runs_can_be_added_one_at_a_time_however_they_are_named(runs, lake, monkeypatch):
    write(runs / "x", lake)
    write(runs / "y/0.json", lake)
    assert query(lake) == ROWS
    monkeypatch.chdir(runs)
    assert [list(write(each, lake)) for each in (".", "*/*.json", ["x", "y"])] == [["unchanged"]] * 3
    write(runs.parent, lake)
    assert query(lake) == [(f"runs/{run}", *rest) for run, *rest in ROWS]


def test_inputs_with_one_name_do_not_replace_each_other(tmp_path, lake):
    for day in ("monday", "tuesday"):
        write(put(tmp_path / day / "traces/0.json", trace(day)), lake)
    assert query(lake, "name") == [("monday",), ("tuesday",)]


def test_a_moved_input_takes_over_from_its_old_name(runs, lake):
    write(runs, lake)
    (runs / "y").rename(runs / "z")
    assert write(runs, lake)["converted"] == ["z/0.json"]
    assert query(lake) == [*ROWS[:2], ("z", "0.json", "c")]
    assert sorted(path.name for path in lake.iterdir()) == ["run=x", "run=z"]


@pytest.mark.parametrize("copy", ["copy.json", "copy.parquet", "copy.spanfold"])
def test_the_same_content_is_stored_once(runs, lake, copy):
    if copy.endswith("json"):
        shutil.copy(runs / "x/0.json", runs / "y" / copy)
    else:
        spanfold.read(runs / "x/0.json").write(runs / "y" / copy)
    with pytest.warns(spanfold.SpanfoldWarning, match=f"{copy}: left out, as .*0.json has the same records"):
        spanfold.write_dataset(runs, lake)
    before = files(lake)
    assert write(runs, lake)["duplicates"] == [f"y/{copy}"]
    assert (query(lake), files(lake)) == (ROWS, before)
    put(runs / "x/0.json", trace("new"))
    assert write(runs, lake)["converted"] == ["x/0.json"]
    assert query(lake, "name") == [("a",), ("b",), ("c",), ("new",)]


def test_merges_and_cuts_of_other_inputs_do_not_count_twice(runs, lake):
    spanfold.read(runs / "x").write(runs / "merged.parquet")
    spanfold.cut(spanfold.read(runs / "y/0.json"), drop_args=True).write(runs / "cut.parquet")
    assert write(runs, lake)["duplicates"] == ["runs/cut.parquet", "runs/merged.parquet"]
    assert query(lake) == ROWS


def test_two_cuts_of_one_source_clash(tmp_path, lake):
    whole = spanfold.read(put(tmp_path / "whole.json", trace("a", spans=3)))
    (tmp_path / "cuts").mkdir()
    for end in (12_000, 22_000):
        spanfold.cut(whole, window_ns=(0, end)).write(tmp_path / f"cuts/{end}.parquet")
    assert write(tmp_path / "cuts", lake) == {
        "converted": ["cuts/12000.parquet"],
        "failed": ["cuts/22000.parquet"],
    }
    assert query(lake, "count(*)") == [(2,)]


@real_processes
def test_a_bad_file_is_reported_and_the_rest_go_on(runs, lake, capsys, in_process):
    bad = put(runs / "bad/0.parquet", b"PAR1 and no more")
    torn = put(runs / "torn/0.json", trace("d", spans=2).partition(b"}, {")[0] + b'}, {"ph": "X", "na')
    notes = put(runs / "README.md", b"# Notes\n")
    assert main(["convert", str(runs), "-o", f"{lake}/"]) == 2
    out, err = capsys.readouterr()
    assert out == f"{lake}/: 4 converted, 0 unchanged, 0 duplicates, 1 skipped, 1 failed\n"
    for start in (f"error: {bad}: ", f"warning: {torn}: ", f"warning: skipped {notes}: ", "error: could not"):
        assert any(line.startswith(start) for line in err.splitlines()), err
    assert query(lake) == [("torn", "0.json", "d"), *ROWS]
    assert not (lake / "run=bad").exists()


def test_an_input_that_goes_bad_keeps_its_earlier_rows(runs, lake):
    write(runs, lake)
    put(runs / "x/0.json", b"")
    with pytest.warns(spanfold.SpanfoldWarning, match="not converted: .*0.json: the file is empty"):
        assert list(spanfold.write_dataset(runs, lake).failed) == [str(runs / "x/0.json")]
    assert query(lake) == ROWS


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: data[:-200] + b"\xff" * 192 + data[-8:]]
)
def test_a_damaged_file_of_the_dataset_is_made_again(runs, lake, damage):
    write(runs, lake)
    [path] = files(lake / "run=y")
    path.write_bytes(damage(path.read_bytes()))
    assert write(runs, lake)["converted"] == ["y/0.json"]
    assert query(lake) == ROWS


def test_other_files_in_the_dataset_are_reported_and_kept(runs, lake):
    put(lake / "notes.txt", b"mine")
    with pytest.warns(spanfold.SpanfoldWarning, match="notes.txt"):
        spanfold.write_dataset(runs, lake)
    assert (lake / "notes.txt").read_bytes() == b"mine"


@pytest.mark.parametrize("source", ["", "/**/*"])
def test_a_dataset_among_its_inputs_is_not_read(runs, source):
    write(f"{runs}{source}", runs / "lake")
    assert list(write(f"{runs}{source}", runs / "lake")) == ["unchanged"]


def test_a_column_that_others_lack_is_left_out(runs, lake):
    spanfold.read(runs / "x/0.json").write(runs / "more.parquet")
    table = pq.read_table(runs / "more.parquet")
    pq.write_table(table.append_column("run", pa.array(["mine"])), runs / "more.parquet")
    with pytest.warns(spanfold.SpanfoldWarning, match="left out run"):
        spanfold.write_dataset(runs / "more.parquet", lake)
    assert pq.read_table(lake)["run"].to_pylist() == ["runs"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("runs -o runs/", "this input is in the dataset"),
        ("- -o lake/", "made from files"),
        ("runs -o lake/ -o all.pftrace", "the only output"),
        ("runs -o lake/ --to chrome", "always Parquet"),
        ("runs -o lake/ --offset 0=1us", "own clock"),
        ("runs -o lake/ --from nothing", "unknown input format"),
        ("runs -o runs/x/0.json/", "this is a file"),
        ("runs -o all.parquet --scheduler tcp://127.0.0.1:1", "is for datasets"),
        ("runs -o lake/ --scheduler tcp://127.0.0.1:1", "pip install distributed"),
    ],
)
def test_a_refusal_is_one_line(runs, lake, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(runs.parent)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["convert", *arguments.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not lake.exists()


def test_a_killed_worker_fails_only_its_file(runs, lake):
    command = [sys.executable, "-m", "spanfold", "convert", runs, "-o", f"{lake}/"]
    process = psutil.Popen(
        command, stderr=subprocess.PIPE, text=True, env={**os.environ, "SPANFOLD_JOBS": "1"}
    )
    eventually(process.children)[0].kill()
    assert "0.json: a worker process was killed" in process.communicate()[1]
    assert (process.returncode, query(lake)) == (2, ROWS[1:])
    assert write(runs, lake)["converted"] == ["x/0.json"]


def test_a_dataset_with_no_rows_can_be_read(runs, lake):
    write(runs, lake, steps=99)
    assert spanfold.read(lake).table.num_rows == 0
    assert main(["summary", str(lake)]) == main(["info", str(lake)]) == 0


def test_the_rows_of_a_copy_outlast_it_and_the_original(runs, lake):
    write(runs / "y", lake)
    put(runs / "old/0.json", (runs / "y/0.json").read_bytes())
    assert write(runs / "old", lake) == {"duplicates": ["old/0.json"]}
    os.utime(runs / "y/0.json", (1, 1))
    assert write(runs / "y", lake) == {"converted": ["y/0.json"]}
    assert query(lake) == [ROWS[2]]
    shutil.rmtree(runs / "old")
    put(runs / "y/0.json", trace("new"))
    write(runs / "y", lake)
    assert query(lake) == [("y", "0.json", "new"), ("y~1", "0.json", "c")]


def test_runs_that_get_one_name_are_reported_and_can_be_told_apart(tmp_path, lake):
    for day in ("monday", "tuesday"):
        put(tmp_path / "days" / day / "traces/0.json", trace(day))
    write(tmp_path / "days/monday", lake)
    with pytest.warns(spanfold.SpanfoldWarning, match="the run 'traces' has inputs from"):
        spanfold.write_dataset(tmp_path / "days/tuesday", lake)
    write(tmp_path / "days", lake)
    assert write(tmp_path / "days/monday", lake) == {"unchanged": ["traces/0.json"]}
    assert query(lake, "run") == [("monday/traces",), ("tuesday/traces",)]


def test_an_empty_trace_fails_and_an_empty_log_is_skipped(runs, lake):
    put(runs / "x/2.json.gz", b"")
    put(runs / "x/stderr.log", b"")
    report = write(runs, lake)
    assert (report["failed"], report["skipped"]) == (["x/2.json.gz"], ["x/stderr.log"])


def footers(lake):
    """Each footer as text, with the origin's base64 decoded."""
    found = [pq.read_metadata(path).metadata for path in files(lake)]
    return [str((each, base64.b64decode(json.loads(each[b"spanfold.dataset"])["input"]))) for each in found]


def test_no_footer_has_the_directories_above_a_run(tmp_path, lake):
    put(tmp_path / "alice/runs/x/0.json", trace("a"))
    put(tmp_path / "alice/runs/x/copy.json", trace("a"))
    write(tmp_path / "alice/runs", lake)
    assert ["alice" in footer for footer in footers(lake)] == [False, False]


def as_release_1_0(path, source):
    """Give a file the columns and the origin that release 1.0 wrote."""
    origin = json.loads(pq.read_metadata(path).metadata[b"spanfold.dataset"])
    origin = {"input": base64.b64encode(bytes(source)).decode(), "stamp": "old", "sources": origin["sources"]}
    table = pq.ParquetFile(path).read().drop_columns(["launch_op", "launch_shape", *COMPUTED])
    header = json.loads(table.schema.metadata[b"spanfold"]) | {"formatVersion": "1.0", "counted": False}
    table = table.replace_schema_metadata({"spanfold": json.dumps(header)})
    with pq.ParquetWriter(path, table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"spanfold.dataset": json.dumps(origin)})


def test_a_dataset_of_release_1_0_is_brought_up_to_date(runs, lake):
    write(runs, lake)
    for run, name, _ in ROWS:
        as_release_1_0(*files(lake / f"run={run}/input={name}"), runs / run / name)
    assert spanfold.read(lake).table["name"].to_pylist() == ["a", "c", "b"]
    (runs / "x/1.json").unlink()
    (runs / "y").rename(runs / "z")
    with pytest.warns(spanfold.SpanfoldWarning, match=r"null until these are converted again: x/1\.json$"):
        assert len(spanfold.write_dataset(runs, lake).converted) == 2
    assert query(lake) == [*ROWS[:2], ("z", "0.json", "c")]
    assert query(lake, "count(launch_op)") == [(0,)]
    assert not any(str(runs) in footer for footer in footers(lake))
