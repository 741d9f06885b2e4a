"""Labels, and choosing runs by them and by facts."""

import json

import duckdb
import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.edit.where import chosen
from tests.dataset.runs import put, trace

ODD = "a=b 'c' \"d\" */[é]\n{}"


def names(profile):
    return "".join(sorted(profile.table["name"].to_pylist()))


@pytest.fixture
def folder(tmp_path):
    for name, rank, commit in (("a", 0, "1"), ("b", 1, "1"), ("c", 0, ODD)):
        (tmp_path / "runs" / name).mkdir(parents=True)
        profile = spanfold.read(put(tmp_path / "t.json", trace(name, rank)))
        profile.write(tmp_path / f"runs/{name}/t.parquet", labels={"commit": commit})
    gpu = json.loads(trace("d", 2)) | {"deviceProperties": [{"name": "NVIDIA H100 PCIe"}]}
    put(tmp_path / "runs/d/t.json", json.dumps(gpu).encode())
    return tmp_path / "runs"


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "spanfold"])
def test_labels_are_stored_as_text(tmp_path, suffix):
    source, out = put(tmp_path / "t.json", trace("a")), str(tmp_path / f"t.{suffix}")
    assert main(["convert", source, "-o", out, "--label", f"note={ODD}", "--label", "n=007"]) == 0
    table = spanfold.read(out).table
    assert duckdb.sql("select labels->>'note', labels->>'n' from \"table\"").fetchall() == [(ODD, "007")]
    assert table.equals(spanfold.read(source, labels={"n": "007", "note": ODD}).table)


def test_an_id_follows_the_labels_however_they_were_added(tmp_path):
    plain = spanfold.read(put(tmp_path / "t.json", trace("a")))
    once = spanfold.read(plain, labels={"a": 1, "b": 2})
    assert spanfold.read(spanfold.read(plain, labels={"b": 3}), labels={"b": 2, "a": "1"}) == once
    assert len(set(spanfold.merge([plain, once]).table["source_id"].to_pylist())) == 2


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"commit": 1}, "ab"),
        ({"commit": ODD}, "c"),
        ({"commit": [1, ODD], "rank": 0}, "ac"),
        ({"device": "*H100*"}, "d"),
        ({"run": ["a", "d"]}, "ad"),
        ({"run": "a/t.parquet and 1 more"}, "ab"),
    ],
)
def test_where_chooses_alike_before_and_after_reading(folder, where, expected):
    assert (
        names(spanfold.read(folder, where=where)) == names(chosen(spanfold.read(folder), where)) == expected
    )


def test_other_files_are_not_read(folder):
    data = (folder / "c/t.parquet").read_bytes()
    put(folder / "c/t.parquet", data[:4] + bytes(100) + data[104:])
    put(folder / "d/t.json", b'{"traceEvents": [{"ph"')
    assert names(spanfold.read(folder, where={"commit": 1}, strict=True)) == "ab"


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--where=commit=*", "no run has commit=*; commit is 1, a=b"),
        ("--where=gpu=H100", "none has a label or fact 'gpu'"),
        ("--where=commit", "is not KEY=VALUE"),
        ("--label==x", "is not KEY=VALUE"),
    ],
)
def test_a_refusal_says_what_there_is(folder, capsys, option, cause):
    assert main(["convert", str(folder), "-o", str(folder.parent / "out.arrow"), option]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
