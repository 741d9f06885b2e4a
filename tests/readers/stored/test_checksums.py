"""A damaged file never opens with changed content, and other tools do not mind the checksums."""

import io
import random
import struct

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xxhash import xxh3_64_digest

import spanfold
from spanfold.cli.main import main
from spanfold.model import checksums, profile_pb2
from spanfold.model.profile import scan
from spanfold.readers.stored import content
from tests.readers.stored.tables import FROZEN_1_2, SUFFIXES, written
from tools.freeze_v1 import ROWS_1_2

each_format = pytest.mark.parametrize("suffix", SUFFIXES)
BLOCK = 65_536


def damaged(whole, chance):
    data, at, size = bytearray(whole), chance.randrange(len(whole)), chance.choice([1, 4, 32, 512])
    harm = chance.choice(["bit", "bit", "bytes", "zeros", "noise", "gap", "insert"])
    if harm in ("bit", "bytes"):
        for at in chance.sample(range(len(whole)), 1 if harm == "bit" else 8):
            data[at] ^= 1 << chance.randrange(8)
    else:
        new = {"zeros": bytes(size), "gap": b""}.get(harm, chance.randbytes(size))
        data[at : at if harm == "insert" else at + size] = new
    return data


@each_format
@pytest.mark.parametrize("in_place", [False, True], ids=["copied", "in place"])
def test_damaged_copies_are_refused(suffix, in_place, tmp_path, monkeypatch):
    original, path, chance = FROZEN_1_2 / f"profile.{suffix}", tmp_path / "copy", random.Random(in_place)
    whole, opened = original.read_bytes(), 0
    if in_place:
        monkeypatch.setattr(content, "MEMORY_BYTES", 0)
    for _ in range(300):
        if (data := damaged(whole, chance)) == whole:
            continue
        path.write_bytes(data)
        try:
            profile = spanfold.read(path, format="stored")
            assert profile == spanfold.read(original)
            opened += 1
        except spanfold.SpanfoldError:
            with pytest.raises(spanfold.SpanfoldError):
                spanfold.validate(path, format="stored")
    assert opened < 5  # only where the damage wiped out the checksums and nothing else


@each_format
def test_a_changed_mark_does_not_turn_the_checks_off(suffix, tmp_path, capsys):
    data = (FROZEN_1_2 / f"profile.{suffix}").read_bytes().replace(b"spanfold.xxh3.64", b"spanfolD.xxh3.64")
    (tmp_path / "copy").write_bytes(data)
    assert main(["validate", str(tmp_path / "copy")]) == 2
    assert "do not match their checksum); copy it again" in capsys.readouterr().err


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Three row groups, and many blocks."""
    chance, rows = random.Random(1), range(150_000)
    table = {"kind": ["instant"] * len(rows), "name": ["a"] * len(rows), "start_ns": rows}
    table["args"] = [f'{{"n":{chance.getrandbits(40)}}}' if row % 100 else None for row in rows]
    return spanfold.read(written(tmp_path_factory.mktemp("large"), pa.table(table)))


@each_format
def test_damage_in_the_middle_of_a_large_file_shows_when_it_is_read(suffix, large, tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MEMORY_BYTES", 0)
    large.write(path := tmp_path / f"a.{suffix}")
    assert spanfold.read(path) == large
    data = bytearray(path.read_bytes())
    data[at := len(data) * 2 // 3] ^= 1
    path.write_bytes(data)
    profile = spanfold.read(path)
    if suffix == "parquet":  # whose columns are read apart
        assert sum(batch.num_rows for batch in scan(profile, ["start_ns"])) == 150_000
    for check in (lambda: profile.table, lambda: spanfold.validate(path)):
        with pytest.raises(spanfold.SpanfoldError, match=rf"^[^(]*\(bytes {at // BLOCK * BLOCK:,} to [^(]*$"):
            check()


def test_row_groups_encoded_apart_are_one_file_to_other_tools(large, tmp_path, monkeypatch):
    for jobs in "13":
        monkeypatch.setenv("SPANFOLD_JOBS", jobs)
        large.write(path := tmp_path / f"{jobs}.parquet")
    assert path.read_bytes() == (tmp_path / "1.parquet").read_bytes()
    assert pq.read_metadata(path).num_row_groups == 3
    assert pq.read_table(path, page_checksum_verification=True) == large.table
    assert pl.read_parquet(path)["args"].to_list() == large.table["args"].to_pylist()
    late = duckdb.sql(f"select count(args), min(id) from '{path}' where start_ns >= 140000").fetchall()
    assert late == [(9900, 140_000)]


@pytest.mark.parametrize("size", [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK])
def test_the_layout_is_the_specifications(size):
    body, sink = random.Random(size).randbytes(size), io.BytesIO()
    writer = checksums.ChecksumWriter(sink)
    writer.write(body[:100])
    writer.write(body[100:])
    writer.finish(b"footer")
    listed = b"".join(xxh3_64_digest(body[at : at + BLOCK]) for at in range(0, size, BLOCK))
    listed += struct.pack(">QQ", size, 6) + xxh3_64_digest(b"footer")
    assert sink.getvalue() == body + listed + xxh3_64_digest(listed) + b"spanfold.xxh3.64" + b"footer"


def test_stock_readers_of_arrow_pass_over_them():
    data = (FROZEN_1_2 / "profile.arrow").read_bytes()
    assert pa.ipc.open_file(data).read_all().to_pylist() == ROWS_1_2
    assert pa.ipc.open_stream(data[8:]).read_all().to_pylist() == ROWS_1_2
    assert pl.read_ipc(data).to_dicts() == ROWS_1_2


def test_a_message_that_stock_protobuf_code_has_edited_opens(tmp_path):
    message = profile_pb2.Profile.FromString((FROZEN_1_2 / "profile.spanfold").read_bytes())
    message.header.sources[0].name = "rank-4.json"
    (tmp_path / "a.spanfold").write_bytes(message.SerializeToString())
    profile = spanfold.read(tmp_path / "a.spanfold", strict=True)
    assert (profile.header.sources[0].name, profile.table.to_pylist()) == ("rank-4.json", ROWS_1_2)


def test_a_parquet_footer_that_was_rewritten_in_place_opens(tmp_path):
    data = (FROZEN_1_2 / "profile.parquet").read_bytes()
    size = int.from_bytes(data[-8:-4], "little")
    footer = data[-8 - size : -9] + b"\x08\xc8\x01\x02me" + b"\0"  # text in field 100
    (tmp_path / "a.parquet").write_bytes(
        data[: -8 - size] + footer + struct.pack("<I4s", len(footer), b"PAR1")
    )
    assert spanfold.read(tmp_path / "a.parquet", strict=True).table.to_pylist() == ROWS_1_2


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda old, new: duckdb.sql(f"copy (from '{old}') to '{new}'"),
        lambda old, new: pl.read_parquet(old).write_parquet(new),
        lambda old, new: pq.write_table(pq.read_table(old), new),
        lambda old, new: pq.write_table(
            pq.read_table(old).replace_schema_metadata(pq.read_metadata(old).metadata), new
        ),
    ],
    ids=["duckdb", "polars", "pyarrow", "pyarrow with the whole footer"],
)
def test_a_parquet_file_that_another_tool_rewrote_opens(rewrite, tmp_path):
    rewrite(FROZEN_1_2 / "profile.parquet", tmp_path / "new.parquet")
    table = spanfold.read(tmp_path / "new.parquet", strict=True).table
    assert sorted(table["name"].to_pylist()) == sorted(row["name"] for row in ROWS_1_2)
    assert table["launch_op"].drop_null().to_pylist() == ["aten::mm"]
