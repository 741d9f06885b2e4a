"""Arbitrary valid profiles survive every lossless format, and damaged files get one line."""

import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spanfold
from spanfold.model.columns import COMPACT, COMPUTED, SCHEMA, VOCABULARY, compact_batch
from spanfold.model.header import Backlog, Header, Notice, Source, Track
from spanfold.model.spool import Spool
from tests.readers.stored.tables import FROZEN, SUFFIXES, frozen_table, written
from tests.support import cli
from tests.traces import read_quietly

TEXT = st.text(max_size=4)
INT64, INT32, SIZE = (
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-(2**31), 2**31 - 1),
    st.integers(0, 2**62 - 1),
)
OBJECT = st.dictionaries(TEXT, st.integers() | TEXT | st.none(), max_size=2).map(json.dumps)
ADDED = {"more_integers": pa.int64(), "more doubles": pa.float64(), "MoreText": pa.string()}
FREE = {
    **dict.fromkeys(("name", "category", "op", "shape", "cost_unit", "phase", "MoreText"), TEXT),
    **dict.fromkeys(("launch_op", "launch_shape"), TEXT),
    **dict.fromkeys(
        ("step", "bytes", "tokens", "layer", "correlation_id", "flow_id", "more_integers"), INT64
    ),
    **dict.fromkeys(("duration_ns", "cycles", "calls"), SIZE),
    **dict.fromkeys(("cost", "value", "more doubles"), st.floats()),
    **{name: st.sampled_from(VOCABULARY[name]) for name in ("relation", "basis", "role")},
    "rank": INT32,
    "args": OBJECT | st.just(" [1.0, -0e0]\n"),
    "extra": OBJECT,
}
SOURCES = st.builds(
    Source,
    **dict.fromkeys(("id", "producer", "dialect", "clock", "name"), TEXT),
    rank=st.none() | INT32,
    base_time_ns=st.none() | INT64,
    offset_ns=INT64,
    metadata_repeats=SIZE,
    clock_mhz=st.none() | st.floats(1e-3, 1e9),
    metadata=OBJECT,
    labels=st.just("") | OBJECT,
    metadata_events=st.sampled_from([(), ('{"ts": -1.5}', "{}")]),
    warnings=st.lists(st.builds(Notice, TEXT, TEXT, TEXT, SIZE), max_size=2).map(tuple),
    cuts=st.lists(TEXT, max_size=2).map(tuple),
    backlogs=st.lists(st.builds(Backlog, INT64, TEXT, SIZE), max_size=2).map(tuple),
)


@st.composite
def records(draw, earlier):
    row = draw(st.fixed_dictionaries({"kind": st.sampled_from(VOCABULARY["kind"])}, optional=FREE))
    if row["kind"] != "total":
        row[draw(st.sampled_from(["start_ns", "start_cycle"]))] = draw(st.integers(-(2**63) + 1, 2**62))
    if row["kind"] == "flow":
        row["phase"] = "t"
    for own, whole in (("self_ns", "duration_ns"), ("self_cycles", "cycles")):
        row[own] = draw(st.none() | st.integers(0, row.get(whole, 0)))
    return row | {
        link: draw(st.sampled_from([None, *earlier])) for link in ("parent_id", "launch_id", "origin_id")
    }


@st.composite
def profiles(draw):
    sources = draw(st.lists(SOURCES, min_size=1, max_size=2, unique_by=lambda source: source.id))
    tracks, rows = [], []
    for source in sources:
        process = Track(len(tracks), None, source.id, draw(TEXT), '"p"', "", draw(TEXT))
        thread = Track(len(tracks) + 1, process.id, source.id, draw(TEXT), '"p"', "-1")
        tracks += [process, thread]
        on_thread = {"track_id": thread.id, "process": process.name, "thread": thread.name}
        ids = sorted(draw(st.sets(SIZE, max_size=4)))
        for number, id in enumerate(ids):
            place = draw(st.sampled_from([{}, {"track_id": process.id, "process": process.name}, on_thread]))
            rows.append(draw(records(ids[:number])) | place | {"source_id": source.id, "id": id})
    added = list(ADDED.items()) if draw(st.booleans()) else []
    table, schema = pa.Table.from_pylist(rows, pa.schema([*SCHEMA, *added])), pa.schema([*COMPACT, *added])
    parts = table.to_batches(draw(st.integers(1, 5)))
    spool = Spool((compact_batch(part.to_pydict(), len(part), schema) for part in parts), schema)
    return spool.profile(Header(tuple(sources), tuple(tracks))), table


@settings(max_examples=40)
@given(profiles())
def test_arbitrary_profiles_survive_each_format_in_turn(tmp_path_factory, made):
    (profile, table), folder = made, tmp_path_factory.mktemp("round")
    assert spanfold.validate(profile) == []
    assert repr(profile.table.drop_columns(COMPUTED).to_pylist()) == repr(
        table.drop_columns(COMPUTED).to_pylist()
    )
    header, table = profile.header, profile.table
    for suffix in SUFFIXES:
        profile.write(folder / f"out.{suffix}")
        profile = spanfold.read(folder / f"out.{suffix}", strict=True)
        assert (profile.header, profile.table.schema) == (header, table.schema), suffix
        assert repr(profile.table.to_pylist()) == repr(table.to_pylist()), suffix  # NaN and -0.0 too


def refusal(path):
    """The message, or None if the file reads whole."""
    try:
        read_quietly(path).table.validate(full=True)
    except spanfold.SpanfoldError as error:
        assert str(error).startswith(f"{path}: ")
        assert "\n" not in str(error)
        return str(error)
    return None


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_cut_anywhere_is_refused(suffix, tmp_path):
    whole, path = (FROZEN / f"profile.{suffix}").read_bytes(), tmp_path / "cut"
    for size in [*range(16, len(whole), len(whole) // 40), *range(len(whole) - 12, len(whole))]:
        path.write_bytes(whole[:size])
        assert "cut short or damaged" in refusal(path), size


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_changed_byte_never_gives_a_traceback(suffix, tmp_path):
    whole, path, chance = (FROZEN / f"profile.{suffix}").read_bytes(), tmp_path / "changed", random.Random(7)
    refused = 0
    for _ in range(60):
        changed = bytearray(whole)
        changed[chance.randrange(len(whole))] ^= chance.randrange(1, 256)
        path.write_bytes(changed)
        refused += refusal(path) is not None
    assert refused > 5


@pytest.mark.parametrize("text", [b"{", b"[]", b"\xff", b'{"formatVersion": "1.0", "tracks": 5}'])
def test_a_header_that_does_not_parse_is_named(text, tmp_path):
    path = written(tmp_path, frozen_table().replace_schema_metadata({b"spanfold": text}))
    assert "its spanfold header is damaged" in refusal(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\x15\x04\x25\x02\x18\x02id", b"\x15\x04\x25\x00\x18\x02id"),
        lambda data: re.sub(
            rb"\x1c\x15\x04(\x19.{3,5}\x19\x18\x04step)", b"\x1c\x15\x14\\1", data, flags=re.S
        ),
    ],
    ids=["a nullable column becomes required", "a chunk has another type"],
)
def test_a_damaged_parquet_footer_does_not_abort_the_process(change, tmp_path):
    whole = (FROZEN / "profile.parquet").read_bytes()
    assert change(whole) != whole
    (tmp_path / "a.parquet").write_bytes(change(whole))
    done = cli("convert", tmp_path / "a.parquet", "--steps", "0-9", "-o", tmp_path / "b.arrow")
    assert (done.returncode, "damaged" in done.stderr) == (2, True)


def test_a_column_name_that_is_not_text_is_damage(tmp_path):
    (tmp_path / "a.arrow").write_bytes(
        (FROZEN / "profile.arrow").read_bytes().replace(b"thread\0", b"thre\xf1d\0")
    )
    assert "damaged" in refusal(tmp_path / "a.arrow")


def test_a_page_that_pyarrow_would_pass_over_is_damage(tmp_path):
    group = pq.read_metadata(FROZEN / "profile.parquet").row_group(0)
    for chunk in map(group.column, range(group.num_columns)):
        changed = bytearray((FROZEN / "profile.parquet").read_bytes())
        changed[chunk.data_page_offset + 1] = 2  # the page's type: an index page
        (tmp_path / "a.parquet").write_bytes(changed)
        assert "damaged" in refusal(tmp_path / "a.parquet"), chunk.path_in_schema
