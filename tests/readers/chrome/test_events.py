"""What each phase of a Chrome trace becomes."""

import gzip
import json

import pytest

import spanfold
from spanfold.readers.chrome.json import pieces
from spanfold.support import scratch
from spanfold.support.zstd import zstd
from spanfold.timeline import ordered
from tests.support import FIXTURES, shared
from tests.traces import by_name, event, kernel, launch, profile_of, read_quietly, span, warning_counts


def case(name):
    return read_quietly(shared(f"formats/kineto/cases/{name}"))


def test_an_empty_list_of_events_is_an_empty_profile(tmp_path):
    assert profile_of(tmp_path, []).table.num_rows == 0


def test_self_time_counts_overlapping_children_once():
    spans = by_name(case("overlap-annotation-python.json"))
    assert (spans["my_block"]["parent"], spans["my_block"]["duration_ns"]) == ("demo.py(5): main", 60_600)
    assert spans["aten::mm"]["parent"] == "my_block"
    assert spans["demo.py(5): main"]["self_ns"] == 99_000 - (79_009 - 10_000)


def test_a_kernel_is_never_inside_another():
    spans = by_name(case("overlap-kernels.json"))
    found = [
        (spans[name]["parent"], spans[name]["self_ns"]) for name in ("producer", "consumer", "short_follower")
    ]
    assert found == [(None, 10_000), (None, 12_250), (None, 2_125)]


def test_every_kernel_of_a_graph_has_the_graph_launch():
    spans = by_name(case("flow-graph-fan-out.json"))
    assert [spans[f"graph_node_{node}"]["launch"] for node in range(3)] == ["cudaGraphLaunch"] * 3


def test_flow_ids_are_separate_in_each_category():
    rows = case("flow-shared-id-and-loose-end.json").table.to_pylist()
    arrows = {
        (rows[r["origin_id"]]["name"], rows[r["parent_id"]]["name"])
        for r in rows
        if r["origin_id"] is not None
    }
    assert arrows == {("aten::mul", "MulBackward0"), ("cudaLaunchKernel", "mul_kernel")}


def test_a_thread_is_the_same_as_a_number_and_as_text():
    profile = case("ids-strings-old-categories.json")
    arrow = by_name(profile, "flow")["launch"]
    assert (arrow["origin"], arrow["parent"]) == ("cudaLaunchKernel", "mul_kernel")
    work = by_name(profile)["mul_kernel"]
    assert (work["role"], work["process"], work["thread"]) == ("kernel", "GPU 0", "stream 7")


def test_wide_and_negative_ids_keep_their_own_tracks():
    spans = by_name(case("ids-wide-and-negative.json")).values()
    assert len({each["track_id"] for each in spans}) == 5
    assert {each["parent"] for each in spans} == {None}


@pytest.mark.parametrize(
    ("name", "record", "start"),
    [
        ("layout-packed.json", "tiny_gemm", 1769689312000085003),
        ("ts-as-string.json", "aten::matmul", 1760000000000010001),
        ("ts-epoch-nanoseconds.json", "aten::linear", 1712000000000010001),
        ("ts-float-noise.json", "outer", 300),
        ("ts-float-noise.json", "inner", 2100),
        ("two-bases-rank0.json", "record_param_comms", 1775078610000000000),
    ],
)
def test_starts_are_exact(name, record, start):
    assert by_name(case(name))[record]["start_ns"] == start


def test_white_space_changes_no_record():
    names = ("layout-packed.json", "layout-key-per-line.json", "layout-event-per-line.json.gz")
    columns = [
        "kind",
        "name",
        "parent_id",
        "launch_id",
        "start_ns",
        "duration_ns",
        "self_ns",
        "args",
    ]
    first, *others = (case(name).table.select(columns).to_pylist() for name in names)
    assert others == [first, first]


def test_args_keep_their_digits(tmp_path):
    path = tmp_path / "trace.json"
    args = '{"big": 18000000000000000001, "bytes": 1e999, "x": 1.50, "t": "a b\x7f", "Input Dims": [[ ]]}'
    path.write_text(
        f'[{{"ph": "X", "name": "a", "ts": 1, "dur": 1, "args": {args}}}, {json.dumps(span("b", 5, 1))}]'
    )
    spans = by_name(spanfold.read(path))
    assert spans["a"]["args"] == args.replace(": ", ":").replace(", ", ",").replace("[ ]", "[]")
    assert spans["b"]["args"] is None


def test_known_args_also_have_columns(tmp_path):
    args = {"correlation": 4, "bytes": 512, "Input Dims": [[2, 3], []]}
    row = by_name(profile_of(tmp_path, [span("a", 1, 1, args=args)], distributedInfo={"rank": 3}))["a"]
    assert (row["correlation_id"], row["bytes"], row["shape"], row["rank"]) == (4, 512, "[[2,3],[]]", 3)


def test_begin_and_end_make_one_span(tmp_path):
    events = [
        event("E", "outer", 9, args={"b": 2, "a": 5}),
        event("B", "outer", 1, args={"a": 1}),
        event("B", "inner", 2),
        {"ph": "E", "pid": 1, "tid": 1, "ts": 4.5},
    ]
    profile = profile_of(tmp_path, events)
    spans = by_name(profile)
    assert profile.table.num_rows == 2
    assert (spans["outer"]["duration_ns"], spans["outer"]["self_ns"], spans["inner"]["parent"]) == (
        8000,
        5500,
        "outer",
    )
    assert json.loads(spans["outer"]["args"]) == {"a": 1, "b": 2, "a (end)": 5}
    assert warning_counts(profile) == {}


def test_unmatched_begins_and_ends_are_kept_and_counted(tmp_path):
    profile = profile_of(tmp_path, [event("E", "stray", 1), event("B", "open", 2), span("inside", 3, 1)])
    spans = by_name(profile)
    assert (spans["open"]["duration_ns"], spans["open"]["self_ns"], spans["inside"]["parent"]) == (
        None,
        None,
        "open",
    )
    assert list(by_name(profile, "other")) == ["stray"]
    assert warning_counts(profile) == {"end-without-begin": 1, "begin-without-end": 1}


def test_async_spans_nest_only_within_their_operation(tmp_path):
    times = {("request", "0x1"): (1, 20), ("parse", "0x1"): (2, 5), ("other", 2): (6, 9)}
    events = [
        event(ph, name, ts, id=key, cat="io")
        for (name, key), pair in times.items()
        for ph, ts in zip("be", pair, strict=True)
    ]
    spans = by_name(profile_of(tmp_path, [*events, span("sync", 0.5, 30)]))
    assert {name: (row["duration_ns"], row["parent"]) for name, row in spans.items()} == {
        "sync": (30_000, None),
        "request": (19_000, None),
        "parse": (3_000, "request"),
        "other": (3_000, None),
    }


def test_counters_instants_and_unknown_phases(tmp_path):
    events = [
        span("op", 1, 10),
        event("C", "one", 2, args={"": -2.5}),
        event("C", "two", 3, args={"a": 1, "b": 2}),
        event("I", "mark", 4, s="t", tts=7),
        event("N", "object", 5, id="0xa", dur=2),
    ]
    profile = profile_of(tmp_path, events)
    assert {name: row["value"] for name, row in by_name(profile, "counter").items()} == {
        "one": -2.5,
        "two": None,
    }
    mark, other = by_name(profile, "instant")["mark"], by_name(profile, "other")["object"]
    assert (mark["parent"], json.loads(mark["extra"])) == ("op", {"s": "t", "tts": 7})
    assert (other["phase"], json.loads(other["extra"])) == ("N", {"id": "0xa", "dur": 2})
    assert by_name(profile)["op"]["self_ns"] == 10_000


def test_events_without_usable_times_are_kept_and_counted(tmp_path):
    events = [
        span("word", "soon", 1),
        span("huge", 1e300, 1),
        event("X", "no dur", 4),
        span("text dur", 5, "x"),
        7,
    ]
    profile = profile_of(tmp_path, events)
    assert set(by_name(profile, "other")) == {"word", "huge", "no dur"}
    assert json.loads(by_name(profile)["text dur"]["args"]) == {"written dur": "x"}
    assert warning_counts(profile) == {"not-an-event": 1, "no-start": 2, "no-duration": 1, "bad-duration": 1}


def test_a_flow_binds_to_the_span_around_it_or_the_next(tmp_path):
    events = [
        *(span("from", 1, 10), span("through", 20, 10, tid=2), span("to", 50, 10, tid=3)),
        *(event("s", "f", 5, id="a"), event("t", "f", 25, id="a", tid=2), event("f", "f", 40, id="a", tid=3)),
    ]
    rows = profile_of(tmp_path, events).table.to_pylist()
    arrows = [
        (rows[r["origin_id"]]["name"], rows[r["parent_id"]]["name"])
        for r in rows
        if r["origin_id"] is not None
    ]
    assert arrows == [("from", "through"), ("through", "to")]


def test_launches_survive_skew_reused_ids_and_a_lack_of_correlation(tmp_path):
    events = [
        *(launch("late call", 10, 1, 1), kernel("early kernel", 9, 1, 1)),
        *(
            launch("first", 20, 1, 2),
            kernel("k1", 22, 1, 2),
            launch("second", 30, 1, 2),
            kernel("k2", 32, 1, 2),
        ),
        *(span("plain call", 40, 1), event("s", "x", 40, id=9), kernel("k3", 42, 1)),
        *(event("f", "x", 42, id=9, pid=0, tid=7, bp="e"), kernel("orphan", 50, 1, 77)),
    ]
    found = {
        name: row["launch"]
        for name, row in by_name(profile_of(tmp_path, events)).items()
        if row["role"] == "kernel"
    }
    assert found == {
        "early kernel": "late call",
        "k1": "first",
        "k2": "second",
        "k3": "plain call",
        "orphan": None,
    }


def test_a_host_that_shares_its_pid_with_a_gpu_still_launches(tmp_path):
    labels = [
        {"ph": "M", "name": "process_labels", "pid": 1, "args": {"labels": text}} for text in ("CPU", "GPU 1")
    ]
    spans = by_name(profile_of(tmp_path, [*labels, launch("call", 1, 1, 5), kernel("work", 3, 1, 5, pid=1)]))
    assert (spans["work"]["launch"], spans["call"]["basis"], spans["work"]["basis"]) == (
        "call",
        "wall",
        "device",
    )


def test_a_kernel_is_in_the_step_that_launched_it(tmp_path):
    events = [
        *(span(f"ProfilerStep#{step}", 10 * step, 10, cat="user_annotation") for step in (1, 2)),
        *(
            launch("call", 18, 1, 5),
            kernel("late", 25, 1, 5),
            span("backward", 22, 1, tid=2),
            span("after", 40, 1),
        ),
    ]
    steps = {name: row["step"] for name, row in by_name(profile_of(tmp_path, events)).items()}
    assert steps == {
        "ProfilerStep#1": 1,
        "call": 1,
        "late": 1,
        "ProfilerStep#2": 2,
        "backward": 2,
        "after": None,
    }


def test_a_stack_thousands_deep(tmp_path):
    table = profile_of(
        tmp_path, [span(str(depth), depth, 10_000 - 2 * depth) for depth in range(1, 5000)]
    ).table
    assert table["parent_id"].to_pylist() == [None, *range(4998)]
    assert set(table["self_ns"].to_pylist()) == {2000}


def test_compression_and_encoding_change_no_record(tmp_path):
    text = gzip.decompress((FIXTURES / "tiny-transformer.json.gz").read_bytes())
    half = len(text) // 2
    forms = [text, gzip.compress(text[:half]) + gzip.compress(text[half:]), zstd.compress(text)]
    forms += [text.decode().encode(encoding) for encoding in ("utf-8-sig", "utf-16")]
    tables = []
    for form in forms:
        (tmp_path / "trace").write_bytes(form)
        tables.append(read_quietly(tmp_path / "trace").table.drop_columns("source_id"))
    assert tables[0].num_rows == sum(event["ph"] != "M" for event in json.loads(text)["traceEvents"])
    assert all(table.equals(tables[0]) for table in tables)


def test_workers_scratch_files_and_small_batches_change_nothing(monkeypatch):
    path = shared("formats/kineto/traces/qwen-h100.json.gz")
    whole = read_quietly(path)
    assert whole.table.num_rows > 18_000
    monkeypatch.setenv("SPANFOLD_JOBS", "3")
    monkeypatch.setattr(pieces, "PIECE_BYTES", 50_000)
    monkeypatch.setattr(pieces.TemplateDecoder, "decode", lambda *_: None)
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(ordered, "BATCH_ROWS", 777)
    assert read_quietly(path) == whole


def test_a_kernel_or_a_label_does_not_make_a_host_process_a_device(tmp_path):
    label = {"ph": "M", "name": "process_labels", "pid": 1, "args": {"labels": "RANK 0"}}
    events = [
        label,
        span("run", 1, 100, cat="Session"),
        span("node", 9, 50),
        span("k", 20, 5, cat="Kernel", tid=2),
    ]
    node = by_name(profile_of(tmp_path, events))["node"]
    assert (node["parent"], node["basis"], node["process"]) == ("run", "wall", "process 1")


def test_async_ends_close_their_own_process_first_and_need_no_name(tmp_path):
    events = [event(ph, "job", ts, id=1, pid=pid) for ph, ts, pid in (("b", 1, 1), ("b", 2, 2), ("e", 5, 1))]
    events += [
        event("e", None, 50, id="1", pid=2),
        event("b", "sent", 60, id=2),
        event("e", "sent", 67, id=2, pid=2),
    ]
    rows = profile_of(tmp_path, events).table.select(["duration_ns", "parent_id"]).to_pydict()
    assert rows == {"duration_ns": [4000, 48_000, 7000], "parent_id": [None] * 3}


@pytest.mark.parametrize(
    "ids", [({"id": 1}, {"id": "1"}), ({"id2": {"global": "0x1"}},) * 2, ({"id": 1.0}, {"id": 1})]
)
def test_a_reused_flow_id_joins_its_own_ends_however_it_is_written(tmp_path, ids):
    events = []
    for turn, ts, late in ((1, 1, 9), (2, 30, 0)):
        events += [span(f"a{turn}", ts, 5), event("s", "f", ts, **ids[0])]
        events += [
            span(f"b{turn}", ts + late, 10, tid=2),
            event("f", "f", ts + late, tid=2, bp="e", **ids[1]),
        ]
    rows = profile_of(tmp_path, events).table.to_pylist()
    arrows = [(rows[r["origin_id"]]["name"], rows[r["parent_id"]]["name"]) for r in rows if r["phase"] == "f"]
    assert arrows == [("a1", "b1"), ("a2", "b2")]


def test_only_kineto_means_no_time_by_zero(tmp_path):
    spans = by_name(profile_of(tmp_path, [span("job", 0, 7_200_000_000), span("late", 3_700_000_000, 1)]))
    assert spans["late"]["parent"] == "job"


def test_ids_saved_as_floats_and_kernels_written_as_pairs(tmp_path):
    pair = [event("B", "k", 9, cat="kernel", pid=0, args={"correlation": 7}), event("E", "k", 11, pid=0)]
    spans = by_name(profile_of(tmp_path, [span("a", 1, 9, tid=2.0), launch("call", 2, 1, 7, tid=3.0), *pair]))
    assert (spans["call"]["thread"], spans["call"]["parent"], spans["k"]["launch"]) == (
        "thread 3",
        None,
        "call",
    )
