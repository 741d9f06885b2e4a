"""Each engine reads a dataset as one table, as it is."""

import gzip
import json

import duckdb
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.cli.main import main
from tests.dataset.runs import BASE_NS, put, trace
from tests.support import FIXTURES

COLUMNS = ["run", "input", "name", "rank", "start_ns"]
SPANS = {
    ("1", "rank0.json", "a", 0, BASE_NS + 2),
    ("1", "rank1.json.gz", "b", 1, BASE_NS + 2),
    ("2026-01-01", "7", "c", 0, BASE_NS + 2),
    ("lr=0.1 [é]%/traces", "rank0.json", "d", 0, BASE_NS + 2),
    ("runs", "top.json", "e", 3, BASE_NS + 2),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    runs = tmp_path_factory.mktemp("engines") / "runs"
    for run, name, op, rank, _ in SPANS:
        content = gzip.compress(trace(op, rank)) if name.endswith(".gz") else trace(op, rank)
        put(runs / name if run == "runs" else runs / run / name, content)
    put(runs / "1/totals.json", (FIXTURES / "kt/lora.json").read_bytes())  # rows with no start and no rank
    put(runs / "copy/same.json", trace("a"))  # a file with no rows
    assert main(["convert", str(runs), "-o", f"{runs.parent}/lake/"]) == 0
    return runs.parent / "lake"


ENGINES = {
    "duckdb": lambda lake: duckdb.sql(f"from '{lake}/**/*.parquet'").to_arrow_table().to_pylist(),
    "polars": lambda lake: pl.scan_parquet(lake).collect().to_dicts(),
    "pandas": lambda lake: pd.read_parquet(lake).to_dict("records"),
    "pyarrow": lambda lake: pq.read_table(lake).to_pylist(),
    "pyarrow.dataset": lambda lake: ds.dataset(lake, partitioning="hive").to_table().to_pylist(),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_sees_every_row_once_and_exactly(lake, engine):
    rows = ENGINES[engine](lake)
    spans = [tuple(row[name] for name in COLUMNS) for row in rows if row["kind"] == "span"]
    assert sorted(spans) == sorted(SPANS)
    assert len(rows) - len(spans) == spanfold.read(FIXTURES / "kt/lora.json").table.num_rows


def test_it_reads_back_as_one_profile(lake, recwarn):
    profile = spanfold.read(lake)
    assert not recwarn.list
    names = {f"{run}/{name}" for run, name, *_ in SPANS} | {"1/totals.json"}
    assert {source.name for source in profile.header.sources} == names
    assert set(profile.table["start_ns"].drop_null().to_pylist()) == {BASE_NS + 2}


def test_summary_and_diff_take_it(lake, capsys):
    assert main(["summary", str(lake), "--by", "name", "--format", "json"]) == 0
    assert set("abcde") <= {row["name"] for row in json.loads(capsys.readouterr().out)}
    assert main(["diff", str(lake / "run=1"), str(lake / "run=1"), "--fail-over", "1%"]) == 0


@pytest.mark.parametrize("names", [("001", "1"), ("1.1", "1.10"), ("2026-01-01", "2026-1-1")])
def test_names_that_look_like_one_number_or_date_stay_apart(tmp_path, names):
    for name in names:
        put(tmp_path / "runs" / name / name, trace(name))
        spanfold.write_dataset(tmp_path / "runs", tmp_path / "lake")
    for engine in ENGINES.values():
        found = {(row["run"], row["input"], row["name"]) for row in engine(tmp_path / "lake")}
        assert found == {(name,) * 3 for name in names}
    assert len(spanfold.write_dataset(tmp_path / "runs", tmp_path / "lake").unchanged) == 2
    assert len(spanfold.read(tmp_path / "lake").header.sources) == 2
