import io
import json
import random
import warnings
from collections import defaultdict

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanfold
from spanfold.edit.merge import merge
from spanfold.model import tree
from spanfold.model.columns import compact_batch
from spanfold.model.spool import Spool
from spanfold.model.tree import Node, TreeBuilder
from spanfold.producers.private import without_private
from spanfold.readers.chrome import restore
from spanfold.writers import chrome
from spanfold.writers.flame import draw
from tests.support import FIXTURES, LOSSES, cli, perfetto_sql

TOTALS = " (not a timeline) [totals]"
EPOCH = 1_750_000_000_123_456_789
TP0, TP1 = 2, 3


def build(*roots, clock_mhz=None, source="s"):
    builder = TreeBuilder("test")
    builder.clock_mhz = clock_mhz
    main, *_ = (builder.track("p", thread) for thread in ("main", "tp.0", "tp.1"))
    for root in roots:
        builder.add(root, main)
    return builder.finish(source, "test", "test")


def from_rows(header, rows, size=1000):
    parts = (rows[first : first + size] for first in range(0, len(rows), size))
    batches = (
        compact_batch({key: [row[key] for row in part] for key in part[0]}, len(part)) for part in parts
    )
    return Spool(batches).profile(header)


def drawn(profile, clock_mhz=None):
    """Each name's start, length and track."""
    drawing = draw(profile, clock_mhz)
    tracks = {track.id: track.name for track in drawing.header.tracks}
    return {
        row["name"]: (row["start_ns"], row["duration_ns"], tracks[row["track_id"]])
        for row in drawing.table.to_pylist()
    }


def event_lines(profile):
    sink = io.BytesIO()
    chrome.write(draw(profile), sink)
    return [line for line in sink.getvalue().decode().splitlines() if '"ph":"X"' in line]


def details(profile):
    events = (json.loads(line.rstrip(",")) for line in event_lines(profile))
    return {event["name"]: event.get("args") for event in events}


def through_chrome(profile, tmp_path):
    profile.write(tmp_path / "out.json")
    return spanfold.read(tmp_path / "out.json", strict=True)


def kineto(tmp_path, rank=0):
    launch = {"pid": 1, "tid": 1, "ts": 12}
    kernel = {"pid": 0, "tid": 7, "ts": 20.001}
    events = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "ts": 0, "args": {"name": "python"}},
        {"ph": "X", "cat": "user_annotation", "name": f"ProfilerStep#{rank}", "dur": 90, **launch, "ts": 10},
        {"ph": "X", "cat": "cuda_runtime", "name": "launch", "dur": 2, "args": {"correlation": 5}, **launch},
        {"ph": "s", "cat": "ac2g", "name": "ac2g", "id": 5, **launch},
        {"ph": "X", "cat": "kernel", "name": "gemm", "dur": 7, "args": {"correlation": 5}, **kernel},
        {"ph": "f", "cat": "ac2g", "name": "ac2g", "id": 5, "bp": "e", **kernel},
        {"ph": "i", "name": "mark", "s": "t", "colour": "red", **launch},
        {"ph": "C", "name": "queue", "args": {"depth": 3}, **launch},
        {"ph": "b", "cat": "io", "name": "load", "id": "x", **launch},
        {"ph": "e", "cat": "io", "name": "load", "id": "x", **launch, "ts": 30},
    ]
    trace = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": EPOCH, "traceEvents": events}
    (tmp_path / "kineto.json").write_text(json.dumps(trace))
    return spanfold.read(tmp_path / "kineto.json")


def test_a_chrome_trace_passes_through(tmp_path):
    profile = kineto(tmp_path)
    assert draw(profile) is profile
    profile.write(tmp_path / "out.json")
    assert "spanfold" not in (tmp_path / "out.json").read_text()


def test_parts_lie_end_to_end_inside_their_parent():
    profile = build(Node("a", 100, [Node("b", 30, [Node("c", 5)]), Node("d", 60)]), Node("e", 7))
    main = "main" + TOTALS
    assert drawn(profile) == {
        "a": (0, 100, main),
        "b": (0, 30, main),
        "c": (0, 5, main),
        "d": (30, 60, main),
        "e": (100, 7, main),
    }


def test_parallel_children_start_with_their_parent():
    children = [
        Node("x", 40, [Node("x1", 10), Node("x2", 10)], relation="parallel", track=TP0),
        Node("y", 45, relation="parallel", track=TP1),
        Node("v", 20, relation="parallel"),
        Node("w", 25, relation="parallel"),
    ]
    found = drawn(build(Node("root", 100, [Node("before", 9), Node("numa", 50, children)])))
    assert [found[name] for name in ("x", "x2", "y", "v", "w")] == [
        (9, 40, "tp.0" + TOTALS),
        (19, 10, "tp.0" + TOTALS),
        (9, 45, "tp.1" + TOTALS),
        (9, 20, "main, parallel" + TOTALS),
        (9, 25, "main, parallel #2" + TOTALS),
    ]


@pytest.mark.parametrize(
    ("fields", "lane"),
    [
        ({"duration_ns": 35, "basis": "cpu"}, "CPU time"),
        ({"duration_ns": 35, "basis": "predicted"}, "predicted"),
        ({"duration_ns": 35, "relation": "alternative"}, "alternative"),
        ({"duration_ns": 35, "relation": "overlap"}, "overlap"),
        ({"cycles": 35}, "1 cycle as 1 ns"),
        ({"duration_ns": 35}, "past the parent's end"),
    ],
)
def test_children_beside_their_parent_may_exceed_it(fields, lane):
    stages = [Node("s1", 10, [Node("x", **fields)]), Node("s2", 10, [Node("y", **fields)])]
    found = drawn(build(Node("root", 20, stages), Node("next", 1)))
    assert found["s2"] == (10, 10, "main" + TOTALS)
    assert found["x"] == (0, 35, f"main, {lane}{TOTALS}")
    assert found["y"] == (10, 35, f"main, {lane} #2{TOTALS}")
    assert found["next"][0] == 45


def test_side_lanes_are_few():
    stages = [Node(f"s{n}", 1, [Node(f"cpu{n}", 1000, basis="cpu")]) for n in range(500)]
    assert len({track for _, _, track in drawn(build(Node("root", 500, stages))).values()}) == 5


@pytest.mark.parametrize(
    ("own", "given", "words", "length"),
    [
        (None, None, "1 cycle as 1 ns", 3000),
        (500, None, "cycles at 500 MHz", 6000),
        (500, 1500, "cycles at 1500 MHz", 2000),
    ],
)
def test_cycles_are_drawn_at_the_stated_rate(own, given, words, length):
    spans = [
        Node("op1", start_cycle=10**12, cycles=3000),
        Node("op2", start_cycle=10**12 + 6000, cycles=3000),
    ]
    found = drawn(build(Node("sum", cycles=3000), *spans, clock_mhz=own), given)
    assert found == {
        "sum": (0, length, f"main, {words}{TOTALS}"),
        "op1": (0, length, f"main ({words})"),
        "op2": (2 * length, length, f"main ({words})"),
    }


def test_rounding_never_pushes_parts_out_of_their_parent():
    root = Node("root", cycles=700, children=[Node(f"n{n}", cycles=7) for n in range(100)])
    found = drawn(build(Node("before", cycles=1), root), 1234.5)
    assert len({track for _, _, track in found.values()}) == 1
    assert sum(found[f"n{n}"][1] for n in range(100)) == found["root"][1] == 567


def test_a_score_is_not_called_a_time():
    parts = [Node(name, cost=cost, cost_unit="score") for name, cost in (("a", 0.1), ("b", 0.2))]
    lane = "main, predicted score, not a time, 1 score as 1 s" + TOTALS
    assert drawn(build(Node("all", children=parts, cost=0.3, cost_unit="score"))) == {
        "all": (0, 300_000_000, lane),
        "a": (0, 100_000_000, lane),
        "b": (100_000_000, 200_000_000, lane),
    }


def test_totals_with_no_duration_are_marks_that_keep_their_counts():
    heading = Node("heading", children=[Node("b", 3)])
    profile = build(Node("root", 10, [Node("a", 4), Node("copies", calls=6, bytes=2**60), heading]))
    found = drawn(profile)
    assert found["copies"] == (0, 0, "main, no duration" + TOTALS)
    assert found["b"] == (4, 3, "main" + TOTALS)
    shown = details(profile)["copies"]
    assert (shown["calls"], shown["bytes"], shown["parent"]) == (6, 2**60, "root")


def test_details_hold_the_columns_and_leave_the_sources_keys_alone():
    columns = {
        "calls": 4,
        "bytes": 5,
        "cycles": 6,
        "tokens": 7,
        "layer": 8,
        "step": 9,
        "op": 'a"b',
        "shape": "2x3",
    }
    profile = build(
        Node("a", 100, [Node("b", 30, calls=1, args={"calls": "many", "x": {"basis": 1}})], **columns)
    )
    rest = {"self_ns": 70, "self_cycles": 6, "basis": "wall", "relation": "part", "ns_per_call": 25}
    assert details(profile)["a"] == columns | rest
    assert event_lines(profile)[1].partition('"spanfold"')[0].count('"calls"') == 1
    assert (details(profile)["b"]["calls"], details(profile)["b"]["basis"]) == ("many", "wall")


def test_totals_under_real_spans_are_kept_off_the_timeline():
    calls = [Node(f"call{n}", 50, [Node(f"sum{n}", 20)], start_ns=EPOCH + 1000 * n) for n in range(2)]
    assert drawn(build(*calls)) == {
        "call0": (EPOCH, 50, "main"),
        "call1": (EPOCH + 1000, 50, "main"),
        "sum0": (EPOCH, 20, "main" + TOTALS),
        "sum1": (EPOCH + 20, 20, "main" + TOTALS),
    }
    assert details(build(*calls))["sum1"]["parent"] == "call1"


def test_spans_with_times_need_no_layout():
    profile = build(*(Node(f"s{start}", 20, start_ns=start, op="ADD") for start in (0, 10, 20)))
    assert draw(profile) is profile


def test_a_merged_profile_is_drawn_from_the_first_real_start_and_reads_back(tmp_path):
    totals = build(Node("a", 100, [Node("b", 30)]), Node("op", start_cycle=99, cycles=5))
    profile = merge([kineto(tmp_path, 0), totals, kineto(tmp_path, 1)])
    found = drawn(profile)
    assert found["a"][0] == found["op"][0] == EPOCH + 10_000
    assert found["gemm"][:2] == (EPOCH + 20_001, 7000)
    assert through_chrome(profile, tmp_path) == profile
    losses, slices, flows = perfetto_sql(
        tmp_path / "out.json",
        LOSSES,
        "select dur from slice where name in ('b', 'gemm')",
        "select id from flow",
    )
    assert (losses, sorted(row["dur"] for row in slices), len(flows)) == ([], [30, 7000, 7000], 2)


def test_a_total_may_hang_under_a_span_of_a_chrome_trace(tmp_path):
    trace = kineto(tmp_path)
    rows = trace.table.to_pylist()
    total = {"kind": "total", "id": 99, "parent_id": 0, "name": "sum", "start_ns": None, "duration_ns": 5}
    profile = from_rows(trace.header, [*rows, rows[0] | total | {"phase": None}])
    with warnings.catch_warnings(action="error"):
        assert drawn(profile)["sum"] == (EPOCH + 10_000, 5, "python" + TOTALS)
        assert through_chrome(profile, tmp_path) == profile


def test_shuffled_rows_are_drawn_the_same():
    profile = build(Node("a", 100, [Node("b", 30, [Node("c", 5)]), Node("d", 60, [Node("e", 1)])]))
    rows = profile.table.to_pylist()
    with warnings.catch_warnings(action="error"):
        assert drawn(from_rows(profile.header, [rows[n] for n in (4, 2, 1, 3, 0)], 2)) == drawn(profile)


def test_dangling_and_cyclic_parents_are_reported_and_nothing_is_lost(tmp_path):
    profile = build(*(Node(name, length) for name, length in zip("abcde", (1, 9, 8, 7, 6), strict=True)))
    parents = (2, 2, 1, 99, 4)
    rows = [
        row | {"parent_id": parent} for row, parent in zip(profile.table.to_pylist(), parents, strict=True)
    ]
    with pytest.warns(spanfold.SpanfoldWarning, match="3 totals drawn with no parent"):
        found = drawn(from_rows(profile.header, rows))
        back = through_chrome(from_rows(profile.header, rows), tmp_path)
    assert [found[name][1] for name in "abcde"] == [1, 9, 8, 7, 6]
    assert found["a"][0] == found["c"][0]
    assert back.table.sort_by("id").to_pylist() == rows


@pytest.mark.parametrize("suffix", ["pftrace", "json"])
def test_a_tree_thousands_deep_loads_exactly(suffix, tmp_path):
    node = Node("1", 1)
    for length in range(2, 3001):
        node = Node(str(length), length, [node])
    build(node).write(tmp_path / f"deep.{suffix}")
    losses, slices = perfetto_sql(
        tmp_path / f"deep.{suffix}", LOSSES, "select name, dur from slice order by dur"
    )
    assert losses == []
    assert slices == [{"name": str(length), "dur": length} for length in range(1, 3001)]


def test_totals_too_long_to_draw_are_refused(tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match="292 years"):
        build(Node("a", 2**62), Node("b", 2**62)).write(tmp_path / "out.pftrace")
    assert not list(tmp_path.iterdir())


FIELDS = {
    "name": st.text(max_size=3),
    "duration_ns": st.none() | st.integers(0, 50),
    "cycles": st.none() | st.integers(0, 50),
    "cost": st.none() | st.floats(allow_nan=False),
    "relation": st.sampled_from(["part", "part", "parallel", "alternative", "overlap"]),
    "basis": st.sampled_from(["wall", "wall", "cpu", "device"]),
    "track": st.sampled_from([None, None, TP0, TP1]),
    "args": st.sampled_from([None, {}, {"calls": [1.5, None]}]),
}
TREES = st.recursive(
    st.builds(Node, **FIELDS), lambda trees: st.builds(Node, children=st.lists(trees, max_size=4), **FIELDS)
)


@given(st.lists(TREES, min_size=1, max_size=3), st.integers(1, 9), st.booleans())
def test_a_bar_lies_only_in_its_own_ancestors(roots, batch_rows, shuffled):
    profile = build(*roots)
    before = profile.table.to_pylist()
    rows = random.Random(0).sample(before, len(before)) if shuffled else before
    lanes = defaultdict(list)
    after = draw(from_rows(profile.header, rows, batch_rows), 700).table.to_pylist()
    assert sorted(row["id"] for row in after) == list(range(len(before)))
    for row in after:
        assert before[row["id"]]["duration_ns"] in (None, row["duration_ns"])
        start, end, parent = row["start_ns"], row["start_ns"] + row["duration_ns"], row["id"]
        ancestors = set()
        while (parent := before[parent]["parent_id"]) is not None:
            ancestors.add(parent)
        for other, other_start, other_end in lanes[row["track_id"]]:
            if start < other_end and other_start < end:
                assert other in ancestors and other_start <= start and end <= other_end
        lanes[row["track_id"]].append((row["id"], start, end))


@given(st.lists(TREES, min_size=1, max_size=3))
def test_any_tree_reads_back_from_chrome(tmp_path, roots):
    profile = without_private(build(*roots))  # as a reader gives it: a warning may quote a name like a path
    assert through_chrome(profile, tmp_path) == profile


def test_rows_come_back_in_order_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "BATCH_ROWS", 14)
    monkeypatch.setattr(restore, "_SORTED_ROWS", 5)
    graphs = [Node(f"g{n}", 9, [Node("a", 1), Node("b", 5), Node("c", 8, basis="cpu")]) for n in range(20)]
    points = [Node("i", start_ns=5, kind="instant"), Node("c", start_ns=6, kind="counter", value=1.5)]
    profile = build(*graphs, *points)
    assert through_chrome(profile, tmp_path) == profile
    assert next(iter(json.loads((tmp_path / "out.json").read_text()))) == "spanfold"


def test_args_that_are_not_an_object_are_shown_and_kept(tmp_path):
    profile = build(Node("a", 1))
    profile = from_rows(profile.header, [row | {"args": "[1.10]"} for row in profile.table.to_pylist()])
    assert details(profile)["a"]["args"] == [1.1]
    assert through_chrome(profile, tmp_path).table["args"] == pa.chunked_array([["[1.10]"]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{"spanfold": {', '{"spanfold": 3, "x": {', '"spanfold" key is damaged'),
        ('"sources"', '"sauces"', "names no source"),
        ('"formatVersion": "1.', '"formatVersion": "2.', "upgrade spanfold"),
        ('"duration_ns":30', '"duration_ns":"long"', "event 'b'.*key is damaged.*duration_ns"),
        ('"duration_ns":30', '"duration_ns":' + "9" * 30, "event 'b'.*key is damaged"),
        ('"spanfold":{"row":1', '"other":{"row":1', "event 'b'.*remove the top-level"),
        ('"row":1', '"row":0', "same `row`"),
        ('"kind":"total"', '"kind":"sum"', "`kind` is unknown"),
        ('"track_id":1', '"track_id":77', "not in the header"),
    ],
)
def test_a_damaged_key_is_refused(old, new, message, tmp_path):
    path = tmp_path / "out.json"
    build(Node("a", 100, [Node("b", 30)])).write(path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(spanfold.SpanfoldError, match=message):
        spanfold.read(path)


def test_a_cut_file_keeps_its_whole_totals_and_says_so(tmp_path):
    path = tmp_path / "out.json"
    build(Node("a", 100, [Node("b", 30)])).write(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.warns(spanfold.SpanfoldWarning) as caught:
        back = spanfold.read(path)
    assert back.table.select(["kind", "name"]).to_pylist() == [{"kind": "total", "name": "a"}]
    assert "written with 2 records, and has 1" in str(caught[-1].message)


def test_the_command_takes_a_clock_rate(tmp_path):
    result = cli("convert", FIXTURES / "qnn/layers.json", "--clock-mhz", 1200, "-o", tmp_path / "out.json")
    assert result.returncode == 0, result.stderr
    assert "cycles at 1200 MHz" + TOTALS in (tmp_path / "out.json").read_text()


def test_perfetto_shows_the_details_and_keeps_totals_out_of_its_threads(tmp_path):
    parts = [Node("b", 30, calls=1, args={"calls": "many"}), Node("c", cost=0.5, cost_unit="score")]
    profile = build(Node("a", 100, parts, calls=4, op="ADD", layer=-1), Node("real", 5, start_ns=7, tokens=3))
    profile.write(tmp_path / "out.pftrace")
    losses, args, in_threads = perfetto_sql(
        tmp_path / "out.pftrace",
        LOSSES,
        "select name, substr(key, 7) as key, display_value from args join slice using (arg_set_id)",
        "include perfetto module slices.with_context; select name from thread_slice",
    )
    assert (losses, in_threads) == ([], [{"name": "real"}])
    assert {tuple(row.values()) for row in args} >= {
        *(("a", "calls", "4"), ("a", "ns_per_call", "25"), ("a", "op", "ADD"), ("a", "layer", "-1")),
        *(("b", "calls", "many"), ("c", "cost", "0.5"), ("c", "parent", "a"), ("real", "tokens", "3")),
    }
    assert spanfold.read(tmp_path / "out.pftrace", strict=True) == profile
