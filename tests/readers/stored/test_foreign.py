"""Tables that other tools wrote or changed."""

import random
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.model import profile_pb2
from spanfold.readers.stored import check_and_repair
from tests.readers.stored.tables import FROZEN, FROZEN_1_1, SUFFIXES, frozen_table, written
from tests.support import FIXTURES, shared
from tests.traces import by_name, read_quietly
from tools.freeze_v1 import COLUMNS, ROWS

SPANS = {"kind": ["span"] * 3, "name": ["c", "a", "b"], "start_ns": [20, 0, 10], "duration_ns": [5, 100, 30]}
NESTED = {"a": (None, 70), "b": ("a", 25), "c": ("b", 5)}


def nesting(profile):
    return {name: (row["parent"], row["self_ns"]) for name, row in by_name(profile).items()}


def shuffled(table):
    return table.take(random.Random(1).sample(range(len(table)), len(table)))


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows"])
@pytest.mark.parametrize(
    ("text", "number"),
    [
        (pa.string(), pa.int32()),
        (pa.large_string(), pa.uint64()),
        (pa.string_view(), pa.int8()),
        (pa.dictionary(pa.int8(), pa.large_string()), pa.decimal128(38, 0)),
    ],
    ids=str,
)
def test_the_least_table_in_any_allowed_type(text, number, suffix, tmp_path):
    columns = {
        name: pa.array(values).cast(text if isinstance(values[0], str) else number)
        for name, values in (SPANS | {"args": ['{"a": 1}'] * 3, "note": list("xyz")}).items()
    }
    columns |= {"parent_id": pa.nulls(3), "role": pa.nulls(3, pa.int32()), "id": pa.nulls(3, pa.float64())}
    path = written(tmp_path, pa.table(columns), suffix)
    profile = spanfold.read(path, strict=True)
    assert nesting(profile) == NESTED
    assert profile.table["note"].to_pylist() == list("yzx")
    assert spanfold.validate(path) == spanfold.validate(profile) == []
    profile.write(tmp_path / "again.spanfold")
    assert spanfold.read(tmp_path / "again.spanfold") == profile


def test_a_dictionary_may_repeat_a_text(tmp_path):
    source = pa.DictionaryArray.from_arrays(pa.array([0, 1, 0], pa.int32()), ["s", "s"])
    profile = spanfold.read(written(tmp_path, pa.table(SPANS | {"source_id": source}), "arrow"))
    assert (nesting(profile), len(profile.header.sources)) == (NESTED, 1)


def test_nesting_reaches_across_batches(tmp_path):
    rows = range(70_000)
    table = {"kind": ["span"] * len(rows), "name": list(map(str, rows)), "start_ns": rows}
    table["duration_ns"] = [2 * (len(rows) - row) for row in rows]
    completed = spanfold.read(written(tmp_path, shuffled(pa.table(table)))).table
    assert completed["name"].to_pylist() == table["name"]
    assert completed["parent_id"].to_pylist() == [None, *completed["id"].to_pylist()[:-1]]
    assert set(completed["self_ns"].to_pylist()) == {2}


def test_duckdbs_own_types(tmp_path):
    duckdb.sql(
        "copy (select 'counter' as kind, 'x' as name, 5 as start_ns, 0.1 as value, null as parent_id,"
        f" '[1]'::json as args, date '2020-01-02' as day) to '{tmp_path / 'a.parquet'}'"
    )
    profile = spanfold.read(tmp_path / "a.parquet", strict=True)
    [row] = profile.table.to_pylist()
    assert (row["value"], row["args"], str(row["day"])) == (0.1, "[1]", "2020-01-02")
    with pytest.raises(spanfold.SpanfoldError, match="column 'day' is date32"):
        profile.write(tmp_path / "a.spanfold")


def test_a_fraction_is_not_a_time(tmp_path):
    table = pa.table(SPANS | {"start_ns": [Decimal("0.5")] * 3})
    with pytest.raises(spanfold.SpanfoldError, match="column start_ns: its type is decimal"):
        spanfold.read(written(tmp_path, table))


def test_missing_and_repeated_columns_are_named(tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match=r"no column 'kind' \(it has Kind, name, "):
        spanfold.read(written(tmp_path, pa.table(SPANS).rename_columns({"kind": "Kind"})))
    with pytest.raises(spanfold.SpanfoldError, match="two columns are called 'name'"):
        spanfold.read(written(tmp_path, pa.table(SPANS).append_column("name", [list("xyz")]), "arrow"))


def test_a_table_with_no_rows(tmp_path):
    assert spanfold.read(written(tmp_path, pa.table(SPANS).slice(0, 0))).table.num_rows == 0


@pytest.mark.parametrize("column", ["thread", "process", "source_id", "rank", "track_id"])
def test_spans_nest_only_on_their_own_track(column, tmp_path):
    values = [1, 1, 0] if column in ("rank", "track_id") else list("xxy")
    profile = spanfold.read(written(tmp_path, pa.table(SPANS | {column: values})))
    rows = profile.table.sort_by("name")
    assert (rows["parent_id"].to_pylist(), rows["self_ns"].to_pylist()) == ([None, None, 1], [95, 30, 5])
    if column == "rank":
        assert [source.rank for source in profile.header.sources] == [0, 1]


def test_spans_nest_in_cycles_too(tmp_path):
    table = pa.table(SPANS).rename_columns({"start_ns": "start_cycle", "duration_ns": "cycles"})
    rows = by_name(spanfold.read(written(tmp_path, table)))
    assert {name: (row["parent"], row["self_cycles"]) for name, row in rows.items()} == NESTED


def test_totals_come_out_depth_first_in_the_order_of_their_ids(tmp_path):
    ids, parents = [30, 2**62, 20, 10], [20, None, 2**62, 2**62]
    table = pa.table({"kind": ["total"] * 4, "name": list("dacb"), "id": ids, "parent_id": parents})
    assert spanfold.read(written(tmp_path, table)).table["name"].to_pylist() == list("abcd")


def test_a_protobuf_from_stock_code_needs_as_little(tmp_path):
    batch = {"row_count": 3, "strings": ["", "span", "c", "a", "b"], "kind": {"indexes": [1] * 3}}
    batch |= {"name": {"indexes": [2, 3, 4]}} | {n: {"values": SPANS[n]} for n in ("start_ns", "duration_ns")}
    header = {"format": "spanfold", "format_version": "1.0"}
    message = profile_pb2.Profile(header=header, batches=[batch], record_count=3)
    (tmp_path / "a.spanfold").write_bytes(message.SerializeToString())
    assert nesting(spanfold.read(tmp_path / "a.spanfold")) == NESTED


@pytest.mark.parametrize(
    "sample",
    ["kineto/traces/alexnet.json.gz", "kt/samples/lora_tp2.json", "ggml/samples/hexagon_v4_real.log"],
)
def test_completion_agrees_with_the_readers(sample, tmp_path):
    table = read_quietly(shared(f"formats/{sample}")).table
    table = table.filter(pc.field("kind") != "flow")
    derived = ["self_ns", "self_cycles", *(["parent_id"] if "kineto" in sample else [])]
    completed = read_quietly(written(tmp_path, shuffled(table.drop_columns(derived)))).table.sort_by("id")
    counted = ~((pc.field("kind") == "span") & (pc.field("relation") == "overlap"))
    assert completed.filter(counted).select(derived) == table.filter(counted).select(derived)


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_shuffled_file_reads_as_it_was(suffix, tmp_path):
    table = shuffled(pq.read_table(FROZEN / "profile.parquet"))
    assert spanfold.read(written(tmp_path, table, suffix), strict=True) == spanfold.read(
        FROZEN / "profile.arrow"
    )


def test_a_filtered_file_nests_under_what_is_left(tmp_path):
    spanfold.read(written(tmp_path, pa.table(SPANS))).write(tmp_path / "all.parquet")
    path = written(tmp_path, pq.read_table(tmp_path / "all.parquet").filter(pc.field("name") != "b"))
    with pytest.warns(spanfold.SpanfoldWarning, match="row 2: parent_id 2 names no record"):
        assert nesting(spanfold.read(path)) == {"a": (None, 70), "c": ("a", 5)}
    with pytest.raises(spanfold.SpanfoldError, match="strict"):
        spanfold.read(path, strict=True)


@pytest.mark.parametrize("keeps_header", [True, False])
def test_two_parts_of_one_file_are_both_merged(keeps_header, tmp_path):
    table = pq.read_table(FROZEN / "profile.parquet")
    table = table if keeps_header else table.replace_schema_metadata()
    paths = [written(tmp_path, table.slice(first, 1), name=str(first)) for first in (0, 7)]
    assert sorted(read_quietly(paths).table["name"].to_pylist()) == ["aten::mm", "never ended"]


def test_concatenated_profiles_keep_their_own_tracks(tmp_path):
    read_quietly(FIXTURES / "kt/lora.json").write(tmp_path / "kt.parquet")
    parts = map(pq.read_table, (FROZEN / "profile.parquet", tmp_path / "kt.parquet"))
    table = pa.concat_tables(parts, promote_options="default")
    with pytest.warns(spanfold.SpanfoldWarning) as caught:
        profile = spanfold.read(written(tmp_path, table))
    assert any("names no source in the header" in str(each.message) for each in caught)
    assert spanfold.validate(profile) == []
    kept = [name for name in COLUMNS if name != "track_id"]
    assert profile.table.select(kept) == table.select(kept)


def test_a_file_joined_to_itself_is_refused(tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match=r"row 18: id 0 is used twice in one source \(17 times"):
        spanfold.read(written(tmp_path, pa.concat_tables([frozen_table()] * 2)))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda old, new: duckdb.sql(f"copy (from '{old}' order by name) to '{new}'"),
        lambda old, new: pl.read_parquet(old).sort("name").write_parquet(new),
        lambda old, new: pd.read_parquet(old).sort_values("name").to_parquet(new),
    ],
    ids=["duckdb", "polars", "pandas"],
)
def test_a_file_that_went_through_another_tool_keeps_its_rows(rewrite, tmp_path):
    rewrite(FROZEN / "profile.parquet", tmp_path / "new.parquet")
    table = spanfold.read(tmp_path / "new.parquet").table.sort_by(
        [("source_id", "descending"), ("id", "ascending")]
    )
    moved = {"track_id": None, "thread": None}
    assert [row | moved for row in table.select(list(ROWS[0])).to_pylist()] == [row | moved for row in ROWS]


def test_only_a_file_as_spanfold_wrote_it_is_opened_without_a_scan(tmp_path, monkeypatch):
    spanfold.read(FROZEN / "profile.arrow").write(ours := tmp_path / "ours.parquet")
    copied = pq.read_table(ours).replace_schema_metadata(pq.read_metadata(ours).metadata)
    checked = []
    monkeypatch.setattr(check_and_repair, "problems", lambda profile: checked.append(profile) or [])
    for path, scans in [
        (ours, 0),
        *((FROZEN_1_1 / f"profile.{suffix}", 0) for suffix in SUFFIXES),
        (written(tmp_path, pq.read_table(ours)), 1),
        (written(tmp_path, copied, name="whole footer"), 2),
    ]:
        spanfold.read(path)
        assert len(checked) == scans
