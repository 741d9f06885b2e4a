import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold import SpanfoldError, SpanfoldWarning
from spanfold.cli.main import main
from spanfold.model.header import Backlog
from spanfold.model.renaming import with_texts
from spanfold.model.tree import Node, TreeBuilder
from tests.edit.cut.inputs import flow, in_row_groups, launch, span, trace
from tests.support import FIXTURES, LOSSES, perfetto_sql

BASE = 17 * 10**17


@pytest.fixture
def small(tmp_path):
    return trace(
        tmp_path / "small.json",
        [
            {"ph": "M", "name": "thread_name", "pid": 10, "tid": 2, "args": {"name": "loader"}},
            span("ProfilerStep#1", 0, 100, "user_annotation"),
            span("nn.Module: Linear_0", 10, 80, "python_function"),
            span("linear.py(125): forward", 20, 60, "python_function"),
            span("aten::mm", 30, 40, n=1),
            *launch(1, 40, delay=110),
            span("ProfilerStep#2", 100, 100, "user_annotation"),
            *launch(2, 120, delay=40),
            span("load", 130, 5, tid=2),
        ],
    )


def by_name(profile):
    return {row["name"]: row for row in profile.table.to_pylist()}


def totals(*children):
    builder = TreeBuilder("totals")
    builder.add(Node("root", 100, list(children), category="keep"), builder.track("p", "t"))
    return builder.finish("id", "test", "")


def test_a_step_keeps_the_kernel_that_runs_during_the_next(small):
    rows = by_name(spanfold.cut(small, steps=1))
    assert rows["kernel 1"]["launch_id"] == rows["cudaLaunchKernel"]["id"]
    assert not rows.keys() & {"kernel 2", "ProfilerStep#2"}


def test_a_range_of_steps_may_have_no_end(small):
    result = spanfold.cut(small, steps=range(2, sys.maxsize))
    assert set(result.table["step"].to_pylist()) == {2}
    assert result.header.sources[0].cuts[0] == "steps 2-"


@pytest.mark.parametrize("suffix", ["parquet", "spanfold", "pftrace"])
def test_the_wait_for_a_dropped_step_is_stored(small, tmp_path, suffix):
    """Step 2 begins at 100 µs, and the kernel of step 1 ends at 153 µs."""
    spanfold.cut(small, steps=2).write(tmp_path / f"cut.{suffix}")
    [source] = spanfold.read(tmp_path / f"cut.{suffix}").header.sources
    assert (source.cuts, source.backlogs) == (("steps 2",), (Backlog(2, "GPU 0", 53_000),))


def test_a_backlog_follows_the_name_of_its_device(small):
    renamed = with_texts(spanfold.cut(small, steps=2), lambda source: source, str.lower)
    assert renamed.header.sources[0].backlogs == (Backlog(2, "gpu 0", 53_000),)


def test_a_backlog_is_redacted_even_if_the_cut_drops_its_device():
    """Step 2 begins at 200 ns, and the kernel of step 1 ends at 250 ns."""
    builder = spanfold.Builder("engine", metadata={"host_name": "node17"})
    for step in (1, 2):
        builder.span("step", 100 * step, 100, role="step", step=step, category="host")
        call = builder.span("launch", 100 * step + 10, 5, role="runtime", category="host")
        builder.span("kernel", 130 * step - 10, 130, role="kernel", process="node17 GPU", launch=call)
    with pytest.warns(SpanfoldWarning, match="host"):
        header = spanfold.redact(spanfold.cut(builder.build(), steps=2, categories="host")).header
    assert [each.waited_ns for each in header.sources[0].backlogs] == [50]
    assert "node17" not in repr(header)


def test_a_window_keeps_whole_spans_and_no_link_to_what_it_drops(small):
    result = spanfold.cut(small, window_ns=(149_000, 151_000))
    rows = by_name(result)
    assert {name: row["duration_ns"] for name, row in rows.items()} == {
        "ProfilerStep#2": 100_000,
        "kernel 1": 3000,
    }
    assert (rows["kernel 1"]["launch_id"], rows["ProfilerStep#2"]["self_ns"]) == (None, 100_000)
    assert result.header.sources[0].cuts == (f"window from {BASE + 149_000} ns until {BASE + 151_000} ns",)
    assert spanfold.cut(small, window_ns=(BASE + 149_000, BASE + 151_000)) == result


@pytest.mark.parametrize("stored", [False, True])
def test_a_window_keeps_an_arrow_whose_points_lie_outside_it(tmp_path, stored):
    filler = [span("op", ts, 1, tid=3) for ts in range(0, 3000, 10)]
    send, receive = span("send", 100, 2000), span("receive", 200, 2500, tid=2)
    points = [flow("s", 1, {**send, "ts": 600}, "msg"), flow("f", 1, {**receive, "ts": 2600}, "msg")]
    profile = trace(tmp_path / "t.json", [*filler, send, receive, *points])
    if stored:
        profile = in_row_groups(profile, tmp_path / "t.parquet", 10)
    result = spanfold.cut(profile, window_ns=(1_502_000, 1_503_000))
    rows, ids = result.table.to_pylist(), {name: row["id"] for name, row in by_name(result).items()}
    assert [(row["parent_id"], row["origin_id"]) for row in rows if row["kind"] == "flow"] == [
        (ids["send"], None),
        (ids["receive"], ids["send"]),
    ]


@pytest.mark.parametrize("options", [{"min_duration_ns": 1}, {"window_ns": (0, None)}, {"drop_python": True}])
def test_a_cut_that_keeps_everything_changes_nothing(tmp_path, options):
    """Not a loose flow point, nor a self time that another writer gave to an overlap span."""
    columns = {
        "kind": ["span", "span", "flow"],
        "name": ["range", "op", "loose"],
        "relation": ["overlap", "part", None],
        "start_ns": [0, 2, 3],
        "duration_ns": [10, 5, None],
        "self_ns": [5, 4, None],
        "phase": [None, None, "s"],
        "flow_id": [None, None, 1],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    profile = spanfold.read(tmp_path / "t.parquet")
    assert spanfold.cut(profile, **options).table == profile.table


def test_dropping_python_keeps_modules_which_adopt_the_operators(small):
    rows = by_name(spanfold.cut(small, drop_python=True))
    assert "linear.py(125): forward" not in rows
    assert rows["aten::mm"]["parent_id"] == rows["nn.Module: Linear_0"]["id"]
    assert rows["nn.Module: Linear_0"]["self_ns"] == 40_000


def test_cuts_add_up_in_the_header(small):
    once = spanfold.cut(small, steps=[2, range(1, 2)], min_duration_ns=1500)
    cuts = spanfold.cut(once, drop_args=True).header.sources[0].cuts
    assert cuts == ("steps 1-2", "without durations under 1.5us", "without args")


@pytest.mark.parametrize("pattern", ["gpu 0", "STREAM*", "GPU 0 / stream 7"])
def test_unused_tracks_go_with_their_declarations(small, pattern):
    header = spanfold.cut(small, tracks=pattern).header
    assert [track.name for track in header.tracks] == ["GPU 0", "stream 7"]
    assert header.sources[0].metadata_events == ()
    assert len(spanfold.cut(small, tracks="loader").header.sources[0].metadata_events) == 1


def test_the_parts_of_parallel_totals_are_not_added_up():
    workers = [
        Node("tp", 90, [Node(name, 80, category="keep")], relation="parallel", category="x") for name in "ab"
    ]
    rows = by_name(spanfold.cut(totals(*workers), categories="keep"))
    assert [rows[name]["relation"] for name in "ab"] == ["parallel", "parallel"]
    assert rows["root"]["self_ns"] is None


def test_parts_that_come_to_exceed_their_parent_are_reported():
    profile = totals(Node("unmeasured", None, [Node("long", 150, category="keep")], category="x"))
    with pytest.warns(SpanfoldWarning, match="add up to more"):
        result = spanfold.cut(profile, categories="keep")
    assert by_name(result)["root"]["self_ns"] is None
    assert [notice.code for notice in result.header.sources[0].warnings] == ["parts-exceed-parent"]


def test_a_tree_thousands_deep():
    node = Node("leaf", 1, category="keep")
    for _ in range(5000):
        node = Node("level", 50, [node], category="x")
    rows = by_name(spanfold.cut(totals(node), categories="keep"))
    assert (rows["leaf"]["parent_id"], rows["root"]["self_ns"]) == (rows["root"]["id"], 99)


def test_ids_in_any_order_and_unknown_columns(small, tmp_path):
    small.write(tmp_path / "a.parquet")
    table = pq.read_table(tmp_path / "a.parquet")
    for name in ("id", "parent_id", "launch_id", "origin_id"):
        ids = pa.array(
            [None if n is None else (99 - n) * 10**15 for n in table[name].to_pylist()], pa.int64()
        )
        table = table.set_column(table.schema.get_field_index(name), name, ids)
    pq.write_table(table.append_column("note", table["name"]), tmp_path / "b.parquet", row_group_size=2)
    rows = by_name(spanfold.cut(spanfold.read(tmp_path / "b.parquet"), drop_python=True))
    assert rows["aten::mm"]["parent_id"] == rows["nn.Module: Linear_0"]["id"]
    assert rows["aten::mm"]["note"] == "aten::mm"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 9}, "has steps 1-2$"),
        ({"ranks": 9}, "has ranks 0$"),
        ({"window_ns": (10**9, None)}, r"has times 0\.\.200us$"),
        ({"tracks": "GPU 9"}, "has tracks GPU 0 / stream 7, process 10 / thread 1, process 10 / loader$"),
        (
            {"categories": "op"},
            "has categories cpu_op, cuda_runtime, kernel, python_function, user_annotation$",
        ),
        ({"min_duration_ns": 10**9}, "has durations up to 100us$"),
        ({"window_ns": (5, 5)}, "does not end after it starts"),
        ({"window_ns": 5}, "not a window"),
        ({"window_ns": (0, 1.5)}, "not an integer"),
        ({"steps": []}, "is empty"),
        ({"steps": "1"}, "not an integer"),
        ({"steps": 2**70}, "64 bits"),
        ({"tracks": [1]}, "one or more names"),
        ({"min_duration_ns": -1}, "negative"),
    ],
)
def test_refusals_say_what_there_is(small, options, message):
    with pytest.raises(SpanfoldError, match=message):
        spanfold.cut(small, **options)


def test_what_is_asked_for_and_absent_is_told(small):
    with pytest.warns(SpanfoldWarning, match="keeps nothing of step 7, category 'kernle'$"):
        spanfold.cut(small, steps=[1, 7], categories=["cpu_op", "kernle"])
    both = spanfold.merge([small, spanfold.read(FIXTURES / "kt/lora.json")])
    with pytest.warns(SpanfoldWarning, match="a window holds no totals"):
        assert len(spanfold.cut(both, window_ns=(0, 10)).header.sources) == 1


@pytest.mark.parametrize(
    ("options", "around"),
    [({"steps": 150}, set()), ({"window_ns": (15_000_000, 15_100_000)}, {"main", "second half"})],
)
def test_parquet_is_read_only_where_the_cut_is(tmp_path, monkeypatch, options, around):
    events = [span("main", 0, 30_000, "python_function"), span("second half", 10_010, 9_000, tid=2)]
    for step in range(200):
        events += [
            span(f"ProfilerStep#{step}", 100 * step, 100, "user_annotation"),
            *launch(step + 1, 100 * step, 9),
        ]
    in_row_groups(trace(tmp_path / "t.json", events), tmp_path / "t.parquet", 10)
    read, iter_batches = set(), pq.ParquetFile.iter_batches

    def spy(file, rows, groups=None, *rest, **named):
        read.update([0] if groups is None else groups)  # the footer's check takes only the first row
        return iter_batches(file, rows, groups, *rest, **named)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", spy)
    names = by_name(spanfold.cut(spanfold.read(tmp_path / "t.parquet"), **options)).keys()
    assert names == {"ProfilerStep#150", "cudaLaunchKernel", "ac2g", "kernel 151", *around}
    assert pq.read_metadata(tmp_path / "t.parquet").num_row_groups > 100
    assert 0 < len(read) <= 5


def test_the_command_writes_a_step_that_perfetto_opens(small, tmp_path):
    outputs = ["-o", str(tmp_path / "cut.pftrace"), "-o", str(tmp_path / "cut.json")]
    options = [
        "--steps",
        "1",
        "--ranks",
        "0",
        "--window",
        "0..1ms",
        "--tracks",
        "GPU*,thread 1",
        "--drop-python",
    ]
    options += [
        "--drop-args",
        "--min-duration",
        "2us",
        "--categories",
        "kernel,cuda*",
        "--categories",
        "python*",
    ]
    assert main(["convert", str(tmp_path / "small.json"), *outputs, *options]) == 0
    names, flows, losses = perfetto_sql(
        tmp_path / "cut.pftrace", "select name from slice order by ts", "select count(*) n from flow", LOSSES
    )
    assert [row["name"] for row in names] == ["nn.Module: Linear_0", "cudaLaunchKernel", "kernel 1"]
    assert (flows, losses) == ([{"n": 1}], [])
    events = json.loads((tmp_path / "cut.json").read_text())["traceEvents"]
    assert [event["ph"] for event in events] == list("XXsXf")
    assert not any("args" in event for event in events)
