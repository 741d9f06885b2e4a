import gzip
import json
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold import SpanfoldError, SpanfoldWarning
from spanfold.api import small_files
from spanfold.edit import merge
from spanfold.readers.input import Options
from tests.edit.cut.inputs import in_row_groups, launch, span, trace
from tests.support import FIXTURES, LOSSES, perfetto_sql, samples, shared

BASE = 17 * 10**17


@pytest.fixture
def rank(tmp_path):
    def make(number):
        events = [span("ProfilerStep#1", 0, 9), *launch(1, 1, 3), span("ProfilerStep#2", 10, 9)]
        return trace(tmp_path / f"{number}.json", events, number)

    return make


def first_starts(profile):
    table = profile.table.group_by("source_id", use_threads=False).aggregate([("start_ns", "min")])
    return [start - BASE for start in table["start_ns_min"].to_pylist()]


def test_ranks_are_in_numeric_order_each_on_its_own_tracks(rank):
    totals = spanfold.read(FIXTURES / "kt/lora.json")
    merged = spanfold.merge([totals, spanfold.merge([rank(10), rank(1)]), rank(2)])
    assert [source.rank for source in merged.header.sources] == [1, 2, 10, None]
    assert all(source.name for source in merged.header.sources)
    expected = pa.concat_tables(each.table for each in (rank(1), rank(2), rank(10), totals))
    assert merged.table.drop_columns("track_id") == expected.drop_columns("track_id")
    tracks = merged.header.tracks
    assert [track.id for track in tracks] == list(range(len(tracks)))
    for row in merged.table.to_pylist():
        thread = tracks[row["track_id"]]
        process = tracks[thread.parent_id]
        assert (thread.name, process.name) == (row["thread"], row["process"])
        assert thread.source_id == process.source_id == row["source_id"]


def test_offsets_move_times_and_add_up_in_the_header(rank):
    merged = spanfold.merge([rank(1), rank(0)], offsets_ns=[-7, 0])
    assert first_starts(merged) == [0, -7]
    again = spanfold.merge([merged], offsets_ns={1: 10, merged.header.sources[0].name: 1})
    assert first_starts(again) == [source.offset_ns for source in again.header.sources] == [1, 3]


def test_a_window_finds_rows_that_an_offset_moved_into_it(rank, tmp_path):
    stored = []
    for number in range(2):
        stored.append(in_row_groups(rank(number), tmp_path / f"{number}.parquet", 1))
    with pytest.warns(SpanfoldWarning, match="nothing of kineto 1"):
        late = spanfold.cut(spanfold.merge(stored, offsets_ns=[0, 10**6]), window_ns=(1_015_000, None))
    assert late.table["name"].to_pylist() == ["ProfilerStep#2"]


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([1], "1 offset for 2"),
        ({5: 1}, "no input's rank"),
        ([0.5, 0], "not an integer"),
        ([2**63 - 9, 0], "64 bits"),
    ],
)
def test_bad_offsets(rank, offsets, message):
    with pytest.raises(SpanfoldError, match=message):
        spanfold.merge([rank(0), rank(1)], offsets_ns=offsets).table  # noqa: B018


@pytest.mark.parametrize("profiles", [[], ["a.json"]])
def test_only_profiles_merge(profiles):
    with pytest.raises(SpanfoldError, match="one or more profiles"):
        spanfold.merge(profiles)


def test_the_same_records_are_kept_once(rank):
    for other in (rank(0), spanfold.cut(rank(0), steps=1)):
        with pytest.warns(SpanfoldWarning, match="has the same records"):
            assert spanfold.merge([other, rank(0)]).table == rank(0).table


@pytest.mark.filterwarnings("ignore:.*records that both hold count twice")
def test_other_cuts_or_offsets_of_one_input_are_other_sources(rank):
    cuts = [spanfold.cut(rank(0), steps=step) for step in (1, 2)]
    for merged in (spanfold.merge(cuts), spanfold.merge([rank(0), rank(0)], offsets_ns=[0, 5])):
        ids = [source.id for source in merged.header.sources]
        assert len(set(ids)) == 2
        assert merged.table["source_id"].unique().to_pylist() == ids


def test_unknown_columns_are_kept(rank, tmp_path):
    def with_column(number, value):
        path = tmp_path / f"{number}.parquet"
        rank(number).write(path)
        table = pq.read_table(path)
        pq.write_table(table.append_column("watts", pa.array([value] * len(table))), path)
        return spanfold.read(path)

    assert spanfold.merge([rank(0), with_column(1, 2.5)]).table["watts"].to_pylist() == [None] * 6 + [2.5] * 6
    with pytest.raises(SpanfoldError, match="'watts' is string"):
        spanfold.merge([with_column(0, 2.5), with_column(1, "x")])


def test_a_generator_gives_the_same_profile_and_protects_its_inputs(rank, tmp_path):
    merged = spanfold.merge(rank(number) for number in range(7))
    with pytest.raises(SpanfoldError, match="also an input"):
        merged.write(tmp_path / "6.json")
    assert merged == spanfold.merge([rank(number) for number in range(7)])


def test_long_names_count_towards_what_a_merge_holds_in_memory(monkeypatch):
    """Each profile has a name of 1 MiB, so beside the first four there is room for three at most."""

    def with_long_name(rank):
        builder = spanfold.Builder("engine", rank=rank)
        builder.span("x" * 2**20, 0, 1)
        return builder.build()

    monkeypatch.setattr(merge, "_SMALL_BYTES", 3 * 2**20)
    with mock.patch.object(merge, "Spool", wraps=merge.Spool) as set_aside:
        merged = spanfold.merge(map(with_long_name, range(12)))
    assert len(merged.table) == 12
    assert 4 < 12 - set_aside.call_count <= 4 + 3


def spans_in(path):
    content = path.read_bytes()
    events = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)["traceEvents"]
    return [event for event in events if event["ph"] == "X"]


RANK_OF_SLICE = """
    create perfetto table ranked as
    with recursive up(track, id, name, parent) as (
        select id, id, name, parent_id from track
        union all select up.track, t.id, t.name, t.parent_id from up join track t on t.id = up.parent),
    named(track, name) as (
        select track, name from up where name glob 'rank *'
        union all select t.id, p.name
        from thread_track t join thread using (utid) join process p using (upid))
    select s.id, s.ts, s.category, s.track_id, substr(named.name, 1, 6) rank
    from slice s join named on named.track = s.track_id
"""


@pytest.mark.parametrize("suffix", [".pftrace", ".json"])
@pytest.mark.parametrize("pattern", ["cases/two-bases-rank*.json", "traces/two-ranks/*"])
def test_perfetto_shows_ranks_that_share_no_track_or_flow(pattern, suffix, tmp_path):
    folder = shared("formats/kineto")
    spanfold.read(folder / pattern).write(tmp_path / f"all{suffix}")
    ranks, flows, losses = perfetto_sql(
        tmp_path / f"all{suffix}",
        f"{RANK_OF_SLICE}; select rank, count(*) spans, min(ts) - (select min(ts) from slice) first"
        " from ranked where category != '' group by 1 order by 1",
        "select distinct a.rank a, b.rank b from flow"
        " join ranked a on a.id = slice_out join ranked b on b.id = slice_in order by 1",
        LOSSES,
    )
    inputs = [spans_in(path) for path in sorted(folder.glob(pattern))]
    assert [(row["rank"], row["spans"]) for row in ranks] == [(f"rank {n}", len(inputs[n])) for n in range(2)]
    assert flows == [{"a": f"rank {n}", "b": f"rank {n}"} for n in range(2)]
    assert losses == []
    if "two-bases" in pattern:
        assert [row["first"] for row in ranks] == [0, 2500]


def test_a_trace_and_totals_sit_in_one_perfetto_file(rank, tmp_path):
    totals = spanfold.read(FIXTURES / "kt/lora.json")
    spanfold.merge([rank(0), totals]).write(tmp_path / "all.pftrace")
    names, losses = perfetto_sql(tmp_path / "all.pftrace", "select distinct name from slice", LOSSES)
    timed = {row["name"] for row in totals.table.to_pylist() if row["duration_ns"]}
    assert {row["name"] for row in names} >= {"kernel 1", *timed}
    assert losses == []


def test_many_small_files_read_in_groups_as_they_do_alone(rank, tmp_path, monkeypatch):
    for number in range(6):
        rank(number)
    (tmp_path / "notes.txt").write_text("no profile")
    (tmp_path / "5.json").write_text((tmp_path / "5.json").read_text()[:-30])
    monkeypatch.setenv("SPANFOLD_JOBS", "2")
    results = []
    for group, worth_workers in [(64, 1 << 30), (4, 1 << 30), (4, 0)]:
        monkeypatch.setattr(small_files, "GROUP_FILES", group)
        monkeypatch.setattr(small_files, "WORTH_WORKERS_BYTES", worth_workers)
        with pytest.warns(SpanfoldWarning) as caught:
            results.append((spanfold.read(tmp_path), [str(each.message) for each in caught]))
    assert results[0] == results[1] == results[2]
    assert [source.rank for source in results[1][0].header.sources] == list(range(6))
    with pytest.raises(SpanfoldError, match="also an input"):
        results[1][0].write(tmp_path / "3.json")


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
def test_traces_of_every_kind_are_the_same_when_finished_together():
    paths = [str(shared(name)) for name in samples("formats/kineto/cases/*.json*", "formats/wild/*.json")]
    paths += map(str, FIXTURES.glob("**/*.json*"))
    alone = {path: small_files._alone(path, None, Options()) for path in paths}
    # The engine's own warnings name no source, so with one the whole group is read a file at a time.
    quiet = [path for path in paths if alone[path] and not alone[path].header.sources[0].warnings]
    together = dict(small_files._traces(quiet))
    assert together
    for path, contents in together.items():
        one, other = (spanfold.merge([each.profile()]) for each in (contents, alone[path]))
        assert one == other, path


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
def test_a_profile_of_format_1_0_merges_and_cuts_with_a_newer_one(tmp_path):
    events = [span("aten::mm", 0, 9, **{"Input Dims": [[2, 3]]}), *launch(1, 1, 3)]
    old = spanfold.read(FIXTURES / "v1/profile.parquet")
    merged = spanfold.merge([old, trace(tmp_path / "t.json", events)])
    rows = spanfold.cut(merged, min_duration_ns=2500).table.to_pylist()
    found = {row["name"]: (row["launch_op"], row["launch_shape"]) for row in rows if row["kind"] == "span"}
    assert found.pop("kernel 1") == ("aten::mm", "[[2,3]]")
    assert set(found.values()) == {(None, None)}
