"""Whatever is written opens with default settings, and what 1.0 wrote with no such bound opens too."""

import json

import duckdb
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

import spanfold
from spanfold.model.header import Notice, Source, Track, header_to_json
from spanfold.model.profile import derive
from spanfold.support import limits
from tests.readers.stored.tables import FROZEN_1_1, frozen_table, written
from tools.freeze_v1 import HEADER, ROWS

PROFILE = FROZEN_1_1 / "profile.arrow"


def with_header(sources=(), tracks=(), **first):
    profile = spanfold.read(PROFILE)
    own, header = profile.header.sources, profile.header
    sources = (replace(own[0], **first), *own[1:], *sources)
    return derive(profile, header=replace(header, sources=sources, tracks=(*header.tracks, *tracks)))


def test_the_largest_header_that_parquet_may_have_opens_with_default_settings(tmp_path):
    room = limits.PARQUET_HEADER_BYTES - len(header_to_json(with_header(name="x").header, counted=True))
    with_header(name="x" * (room + 1)).write(path := tmp_path / "a.parquet")
    assert pq.read_table(path, columns=["id"]).num_rows == len(ROWS)
    assert duckdb.sql(f"select count(name) from '{path}'").fetchall() == [(len(ROWS),)]
    with pytest.raises(spanfold.SpanfoldError, match=r"takes 65 MiB.* may have 64 MiB.*write \.arrow"):
        with_header(name="x" * (room + 2)).write(tmp_path / "b.parquet")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("grown", "cause"),
    [
        ({"tracks": [Track(id, None, "sums") for id in range(6, 200)]}, "200 tracks"),
        ({"sources": [Source(str(id)) for id in range(398)]}, "the metadata of 400 inputs"),
        ({"metadata": json.dumps({"a": "b" * 4000})}, "the metadata of 2 inputs"),
        ({"metadata_events": tuple(f'{{"pid":{pid}}}' for pid in range(300))}, "300 metadata events"),
        ({"warnings": (Notice("a", "b"),) * 200}, "200 warnings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_what_grew(grown, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PARQUET_HEADER_BYTES", 3000)
    with pytest.raises(spanfold.SpanfoldError, match=f"mostly for {cause}, "):
        with_header(**grown).write(tmp_path / "a.parquet")
    with_header(**grown).write(tmp_path / "a.arrow")


def test_a_footer_of_1_0_that_pyarrow_refuses_opens_and_is_written_small(tmp_path):
    event = '{"name":"process_labels","ph":"M","pid":9,"args":{"labels":"%d' + " " * 8400 + '"},"ts":%d}'
    events = [event % (1, 0), event % (2, 0)] * 4500 + [event % (1, 5)]
    sources = [HEADER["sources"][0] | {"metadataEvents": events}, HEADER["sources"][1]]
    path = written(tmp_path, frozen_table(sources=sources))
    with pytest.raises(OSError, match="Exceeded size limit"):
        pq.read_metadata(path)
    profile = spanfold.read(path, strict=True)
    assert list(profile.header.sources[0].metadata_events) == events
    profile.write(path := tmp_path / "again.parquet")
    assert path.stat().st_size < 100_000
    source = spanfold.read(path).header.sources[0]
    assert (source.metadata_events, source.metadata_repeats) == ((event % (2, 0), event % (1, 5)), 8999)
