"""Every sample of totals that holds timings, through every writer and into the real Perfetto."""

import json
import warnings
from collections import Counter
from pathlib import PurePath

import pytest
from msgspec.structs import replace

import spanfold
from spanfold.edit.merge import merge
from spanfold.model.profile import derive
from tests.support import LOSSES, perfetto_sql, samples, shared

WITHOUT_TIMINGS = {
    *("disabled.json", "disabled.table.txt", "binary_header_only_v2.8.log", "layers_groups_constructed.json"),
    # Not formats that a released runtime writes.
    *("evalcb_b9222_generated.jsonl", "graph_profiler_table_real.md", "sched_profile_v3_constructed.json"),
    *("ops-no-times.csv", "mobilenet.graph.json.gz"),
}
FOLDERS = ("kt", "ggml", "ggml-more", "qnn", "executorch", "litert", "trtexec")
ALL = [path for producer in FOLDERS for path in samples(f"formats/{producer}/samples/*")]
SAMPLES = [path for path in ALL if PurePath(path).name not in WITHOUT_TIMINGS]
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: PurePath(path).name)

SLICES = (
    "select s.name, s.dur, coalesce(t.name, h.name) as track, g.name as source from slice s"
    " join track t on t.id = s.track_id"
    " left join track p on p.id = t.parent_id left join track g on g.id = p.parent_id"
    " left join thread_track k on k.id = t.id left join thread h using (utid)"
)


def read(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", spanfold.SpanfoldWarning)
        return spanfold.read(path)


def named(profile, name):
    source = replace(profile.header.sources[0], name=name)
    return derive(profile, header=replace(profile.header, sources=(source,)))


def expected_slices(profile):
    """Each record's name and length, and whether it is a total. No sample states a clock rate."""
    assert all(source.clock_mhz is None for source in profile.header.sources)
    return Counter(
        (
            row["name"],
            row["cycles"] or 0 if row["duration_ns"] is None else row["duration_ns"],
            row["kind"] == "total",
        )
        for row in profile.table.to_pylist()
        if row["kind"] != "counter"
    )


def loaded_slices(rows):
    return Counter((row["name"], row["dur"], "(not a timeline) [totals]" in row["track"]) for row in rows)


@pytest.mark.parametrize("name", sorted(WITHOUT_TIMINGS))
def test_the_samples_left_out_are_refused(name):
    [sample] = samples(f"formats/*/samples/{name}")
    with pytest.raises(spanfold.SpanfoldError):
        read(shared(sample))


@each_sample
def test_reads_back_equal_and_no_self_time_is_negative(sample, tmp_path):
    profile = read(shared(sample))
    for suffix in ("parquet", "arrow", "spanfold", "json"):
        profile.write(tmp_path / f"out.{suffix}")
        back = spanfold.read(tmp_path / f"out.{suffix}", strict=True)
        assert back.header == profile.header, suffix
        if suffix == "json" and "total" not in profile.table["kind"].to_pylist():  # a timeline gets new ids
            assert expected_slices(back) == expected_slices(profile)
        else:
            assert back.table.to_pylist() == profile.table.to_pylist(), suffix
    with warnings.catch_warnings(
        action="error", category=spanfold.SpanfoldWarning
    ):  # nothing is left undrawn
        profile.write(tmp_path / "out.pftrace")
    for column in ("self_ns", "self_cycles"):
        assert min(profile.table[column].drop_null().to_pylist(), default=0) >= 0


def test_perfetto_output_loads_exactly(tmp_path):
    """Starting Perfetto takes seconds, so the samples are loaded as one profile, with a group for each."""
    shared("formats")
    profiles = {PurePath(sample).name: read(shared(sample)) for sample in SAMPLES}
    with warnings.catch_warnings(action="ignore", category=spanfold.SpanfoldWarning):  # their clocks differ
        profile = merge([named(profile, name) for name, profile in profiles.items()])
    profile.write(tmp_path / "all.pftrace", group_tracks=True)
    losses, slices, counters = perfetto_sql(
        tmp_path / "all.pftrace", LOSSES, SLICES, "select count(*) as n from counter"
    )
    assert losses == []
    for name, each in profiles.items():
        assert loaded_slices(row for row in slices if row["source"] == name) == expected_slices(each), name
    assert counters == [{"n": profile.table["kind"].to_pylist().count("counter")}]


@pytest.mark.parametrize("suffix", ["pftrace", "json"])
@pytest.mark.parametrize(
    "sample",
    [
        "kt/samples/fullft_tp1.json",
        "ggml/samples/hexagon_v4_real.log",
        "qnn/samples/qhas_nafblock_v0.1.json.gz",
    ],
)
def test_a_sample_of_each_producer_loads_by_itself(sample, suffix, tmp_path):
    profile = read(shared(f"formats/{sample}"))
    profile.write(tmp_path / f"out.{suffix}")
    losses, slices = perfetto_sql(tmp_path / f"out.{suffix}", LOSSES, SLICES)
    assert losses == []
    assert loaded_slices(slices) == expected_slices(profile)


def test_chrome_output_loads_exactly(tmp_path):
    """Starting Perfetto takes seconds, so the files' events are loaded together, each under its own ids."""
    shared("formats")
    events, expected = [], Counter()
    # trtexec's first inference starts before its launch, and Perfetto drops that arrow from JSON.
    for number, sample in enumerate(each for each in SAMPLES if "mobilenet.timing" not in each):
        profile = read(shared(sample))
        profile.write(tmp_path / "out.json")
        expected += expected_slices(profile)
        for event in json.loads((tmp_path / "out.json").read_bytes())["traceEvents"]:
            events.append(event | {key: event[key] + 1000 * number for key in ("pid", "tid") if event[key]})
    (tmp_path / "all.json").write_text(json.dumps({"traceEvents": events}))
    losses, slices = perfetto_sql(tmp_path / "all.json", LOSSES, SLICES)
    assert loaded_slices(slices) == expected
    assert losses == []
