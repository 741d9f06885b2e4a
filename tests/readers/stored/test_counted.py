"""Which stored counts are believed, and what becomes of the columns of 1.2 in other tools' tables."""

import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.model import counting, profile_pb2, validation
from spanfold.model.columns import COMPUTED, compact_batch
from spanfold.model.header import Header, Notices, Source
from spanfold.model.orderly import is_orderly
from spanfold.model.spool import Spool
from spanfold.writers import parquet
from tests.readers.stored.tables import FROZEN, FROZEN_1_2, SUFFIXES, written
from tests.support import FIXTURES
from tests.traces import read_quietly
from tools.freeze_v1 import LABELS, ROWS_1_2


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_as_written_is_not_counted_again(suffix, monkeypatch):
    monkeypatch.delattr(counting.Counting, "_exceptions")
    assert spanfold.read(FROZEN_1_2 / f"profile.{suffix}").table.to_pylist() == ROWS_1_2


@pytest.mark.parametrize("wrong", [pa.scalar(7), pa.scalar(0.5), pa.scalar(None, pa.int64())], ids=str)
def test_a_rewritten_file_is_counted_anew(wrong, tmp_path):
    table = pq.read_table(FROZEN_1_2 / "profile.parquet")
    table = table.drop_columns("counted_ns").append_column("counted_ns", pa.repeat(wrong, len(table)))
    assert spanfold.read(written(tmp_path, table), strict=True).table.to_pylist() == ROWS_1_2


def test_what_duckdb_filtered_is_counted_anew_and_keeps_its_labels(tmp_path):
    kept = f"FROM '{FROZEN_1_2}/profile.parquet' WHERE name IN ('aten::mm', 'slowest', 'shard')"
    duckdb.sql(f"COPY (SELECT * REPLACE ('part' AS relation) {kept}) TO '{tmp_path}/a.parquet'")
    table = read_quietly(tmp_path / "a.parquet").table.sort_by("name")
    assert table.select(["counted_ns", "lane", "labels"]).to_pydict() == {
        "counted_ns": [700, 390, 10],
        "lane": [None] * 3,
        "labels": [LABELS, None, None],
    }


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_users_own_lane_and_labels_in_an_older_file_are_kept(suffix, tmp_path):
    if suffix == "spanfold":
        message = profile_pb2.Profile.FromString((FROZEN / "profile.spanfold").read_bytes())
        for batch in message.batches:
            for name in ("lane", "labels"):
                batch.added_columns.add(name=name, integers={"values": [3] * batch.row_count})
        (path := tmp_path / "a.spanfold").write_bytes(message.SerializeToString())
    else:
        table = pq.read_table(FROZEN / "profile.parquet")
        threes = pa.repeat(3, len(table))
        path = written(tmp_path, table.append_column("lane", threes).append_column("labels", threes), suffix)
    table = spanfold.read(path, strict=True).table
    assert set(table["own_lane"].to_pylist()) == set(table["own_labels"].to_pylist()) == {3}
    assert table["lane"].drop_null().to_pylist() == ["shard"]


@pytest.mark.parametrize(
    "absent", [["parent_id"], ["parent_id", "self_ns"], ["relation", "basis", "calls"]], ids=str
)
def test_absent_columns_are_filled_alike_in_every_form(absent, tmp_path):
    builder = spanfold.Builder("engine")
    builder.span("outer", 0, 1000)
    builder.span("inner", 100, 500)
    (whole := builder.build()).write(path := tmp_path / "a.spanfold")
    whole.write(tmp_path / "a.parquet")
    message = profile_pb2.Profile.FromString(path.read_bytes())
    for name in absent:
        message.batches[0].ClearField(name)
    del message.batches[0].added_columns[:]
    path.write_bytes(message.SerializeToString())
    table = pq.read_table(tmp_path / "a.parquet").drop_columns([*absent, *COMPUTED])
    for each in (path, written(tmp_path, table), written(tmp_path, table, "arrow")):
        assert spanfold.read(each, strict=True).table == whole.table


def test_a_footers_own_entries_do_not_survive_a_rewrite(tmp_path):
    with (path := tmp_path / "a.parquet").open("wb") as sink:
        parquet.write(spanfold.read(FROZEN_1_2 / "profile.arrow"), sink, {b"mine": b"1"})
    assert parquet.own_entries(pq.read_metadata(path))[b"mine"] == b"1"
    assert b"mine" not in parquet.own_entries(pq.read_metadata(written(tmp_path, pq.read_table(path))))


def test_a_small_file_has_a_small_footer(tmp_path):
    spanfold.read(FIXTURES / "kt/lora.json").write(tmp_path / "a.parquet")
    assert pq.read_metadata(tmp_path / "a.parquet").serialized_size < 8000


def test_a_file_of_1_0_is_checked_without_loading_it(monkeypatch):
    monkeypatch.delattr("spanfold.model.complete._load")
    monkeypatch.delattr(validation, "_check_links")
    for suffix in SUFFIXES:
        assert spanfold.read(FROZEN / f"profile.{suffix}").table.num_rows == len(ROWS_1_2)


def test_the_check_in_bounded_memory_passes_no_bad_link():
    choose, passed = random.Random(0).choice, 0
    for _ in range(300):
        links = {name: [choose([None] * 9 + [0, 1, 2, 4]) for _ in range(3)] for name in validation.LINKS}
        rows = {"source_id": ["a"] * 3, "id": [0, 1, choose([1, 2, 2, 2, 4])], **links}
        rows["kind"] = [choose(["span", "flow"]) for _ in range(3)]
        if is_orderly(profile := Spool([compact_batch(rows, 3)]).profile(Header((Source("a"),)))):
            validation._check_links(profile, found := Notices())
            assert found.all() == (), rows
            passed += 1
    assert passed > 30
