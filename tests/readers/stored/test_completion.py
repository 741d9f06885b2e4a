"""What is worked out for a table that leaves things out."""

import duckdb
import pyarrow as pa
import pytest

import spanfold
from tests.readers.stored.tables import written
from tests.support import perfetto_sql

PAIR = {"kind": ["span"] * 2, "name": ["outer", "inner"]}


@pytest.mark.parametrize(("start", "own"), [(10, 50), (80, 80), (-30, 80), (500, 100)])
def test_a_child_covers_only_what_lies_inside_its_parent(start, own, tmp_path):
    table = PAIR | {"id": [1, 2], "parent_id": [None, 1], "start_ns": [0, start], "duration_ns": [100, 50]}
    assert spanfold.read(written(tmp_path, pa.table(table))).table["self_ns"].to_pylist() == [own, 50]


@pytest.mark.parametrize(("role", "own"), [(None, 50), ("operator", 50), ("kernel", 100), ("sync", 100)])
def test_on_a_device_the_role_says_what_can_hold_a_span(role, own, tmp_path):
    table = PAIR | {"start_ns": [0, 10], "duration_ns": [100, 50], "basis": ["device"] * 2}
    path = written(tmp_path, pa.table(table | {"role": [role, None]}))
    assert spanfold.read(path).table["self_ns"].to_pylist() == [own, 50]


def test_a_record_with_no_thread_is_on_its_process(tmp_path):
    table = PAIR | {"start_ns": [0, 10], "process": ["p", "p"], "thread": [None, "t"]}
    profile = spanfold.read(written(tmp_path, pa.table(table)))
    assert profile.table["thread"].to_pylist() == [None, "t"]
    assert [track.name for track in profile.header.tracks] == ["p", "t"]


@pytest.mark.parametrize("key", ["rank", "kind", "step", "category"])
def test_a_partition_key_is_taken_from_the_path(key, tmp_path):
    rows = "values ('total', 'a', 3, null::int, 'x/y=z', 5), ('total', 'b', 12, 7, 'w', 6)"
    columns = ["kind", "name", "rank", "step", "category", "duration_ns"]
    select = f"from ({rows}) t({', '.join(columns)})"
    duckdb.sql(f"copy ({select}) to '{tmp_path / 'hive'}' (format parquet, partition_by ({key}))")
    found = spanfold.read(tmp_path / "hive").table.select(columns).sort_by("name")
    assert [tuple(row.values()) for row in found.to_pylist()] == duckdb.sql(select).fetchall()


def flowing(tmp_path, flow_id):
    table = {
        "kind": ["span"] * 3 + ["flow"] * 2,
        "name": ["a", "b", "later", "arrow", "arrow"],
        "category": ["c"] * 5,
        "id": range(5),
        "start_ns": [0, 20_000, 40_000, 5_000, 25_000],
        "duration_ns": [10_000] * 3 + [None] * 2,
        "phase": [None] * 3 + ["s", "f"],
        "origin_id": [None] * 4 + [0],
        "flow_id": pa.array([None] * 3 + [flow_id] * 2, pa.int64()),
    }
    return spanfold.read(written(tmp_path, pa.table(table)))


@pytest.mark.parametrize("suffix", ["json", "pftrace"])
def test_an_arrow_ends_at_the_span_around_its_end(suffix, tmp_path):
    flowing(tmp_path, 7).write(tmp_path / f"t.{suffix}")
    query = "select a.name a, b.name b from flow, slice a, slice b where a.id=slice_out and b.id=slice_in"
    assert perfetto_sql(tmp_path / f"t.{suffix}", query) == [[{"a": "a", "b": "b"}]]


def test_an_arrow_that_chrome_output_cannot_join_is_reported(tmp_path):
    with pytest.warns(spanfold.SpanfoldWarning, match="will not draw 1 arrow"):
        flowing(tmp_path, None).write(tmp_path / "t.json")
