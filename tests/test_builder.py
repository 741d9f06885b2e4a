import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanfold
from tests.examples import blocks
from tests.support import LOSSES, perfetto_sql
from tests.traces import by_name


def test_the_documented_example_opens_in_perfetto(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [(_, code)] = blocks("python.md", "Builder")
    exec(code, names := {})
    profile = names["builder"].build()
    assert spanfold.validate(profile) == []
    assert {
        name: (r["parent"], r["launch"], r["self_ns"], r["basis"]) for name, r in by_name(profile).items()
    } == {
        "request": (None, None, 950, "wall"),
        "launch": ("request", None, 50, "wall"),
        "gemm": (None, "launch", 600, "device"),
    }
    attention = by_name(profile, "total")["attention"]
    assert (attention["parent"], attention["thread"], attention["calls"]) == ("prefill", "totals", 96)
    assert json.loads(by_name(profile, "instant")["first token"]["args"]) == {"token": 42}
    losses, slices, flows, counters = perfetto_sql(
        "engine.pftrace",
        LOSSES,
        "select name, dur from slice",
        "select id from flow",
        "select value from counter",
    )
    assert (losses, len(flows), counters) == ([], 1, [{"value": 3}])
    assert {row["name"]: row["dur"] for row in slices} == {
        "request": 1000, "launch": 50, "gemm": 600, "first token": 0, "prefill": 9000, "attention": 6000
    }  # fmt: skip


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 12), st.sampled_from("ab")), max_size=14))
def test_nesting_and_self_times_match_a_brute_force_count(spans):
    builder = spanfold.Builder("test")
    for start, length, thread in spans:
        builder.span("x", start, length, thread=thread)
    parents = {}
    for number, (start, length, thread) in enumerate(spans):
        around = [
            (s, -n, other)
            for other, (s, n, t) in enumerate(spans)
            if t == thread and n and (s, -n, other) < (start, -length, number) and s + n >= start + length
        ]
        parents[number] = max(around)[2] if around else None
    ticks = [set(range(start, start + length)) for start, length, _ in spans]
    own = [len(ticks[n].difference(*(ticks[c] for c in parents if parents[c] == n))) for n in parents]
    rows = builder.build().table.sort_by("id")
    assert (rows["parent_id"].to_pylist(), rows["self_ns"].to_pylist()) == (list(parents.values()), own)


def test_an_explicit_parent_outranks_containment_and_kernels_hold_nothing():
    builder = spanfold.Builder("test")
    outer = builder.span("outer", 0, None)
    builder.span("middle", 1, 50)
    builder.span("inner", 2, np.int64(5), parent=outer)
    builder.span("long", 0, 9, role="kernel", thread="stream")
    builder.span("short", 1, 2, role="kernel", thread="stream")
    parents = {name: row["parent"] for name, row in by_name(builder.build()).items()}
    assert parents == {"outer": None, "middle": "outer", "inner": "outer", "long": None, "short": None}


@pytest.mark.parametrize(
    ("children", "own"),
    [
        ([{}, {}], 20),
        ([{}, {"relation": "parallel"}], None),
        ([{}, {"relation": "alternative"}, {"relation": "overlap"}, {"basis": "cpu"}], 60),
    ],
)
def test_only_parts_count_toward_a_total(children, own):
    builder = spanfold.Builder("test")
    root = builder.total("root", 100)
    for columns in children:
        builder.total("child", 40, parent=root, **columns)
    assert builder.build().table["self_ns"][0].as_py() == own


@pytest.mark.parametrize("part", [40, 2**63 - 1, 2**62])
def test_parts_that_exceed_their_parent_are_reported(part):
    builder = spanfold.Builder("test")
    root = builder.total("root", 100)
    for _ in range(4):
        builder.total("child", part, parent=root)
    with pytest.warns(spanfold.SpanfoldWarning, match="the parts of 'root'"):
        assert builder.build().table["self_ns"][0].as_py() is None


def test_deep_trees_come_out_depth_first():
    builder, ends = spanfold.Builder("test", rank=2), {"a": None, "b": None}
    for depth, name in itertools.product(range(3000), "ab"):
        ends[name] = builder.total(name, 3000 - depth, parent=ends[name])
    table = builder.build().table
    assert table["name"].to_pylist() == ["a"] * 3000 + ["b"] * 3000
    assert (set(table["self_ns"].to_pylist()), set(table["rank"].to_pylist())) == ({1}, {2})


def test_an_empty_builder_makes_an_empty_profile(tmp_path):
    profile = spanfold.Builder("test", clock="unix", metadata={"host": "a"}).build()
    for suffix in ("parquet", "arrow", "spanfold"):
        profile.write(tmp_path / f"out.{suffix}")
        assert spanfold.read(tmp_path / f"out.{suffix}") == profile
    assert (profile.table.num_rows, profile.header.sources[0].metadata) == (0, '{"host":"a"}')


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda b: b.span("x", 1.0, 2), "span 'x': start_ns cannot be 1.0; give int64"),
        (lambda b: b.span("x", 2**63, 2), "fit in 64 bits"),
        (lambda b: b.span("x", None, 2), "has no start_ns"),
        (lambda b: b.span("x", 1, -2), "duration_ns is -2"),
        (lambda b: b.span(5, 1, 2), "name cannot be 5; give string"),
        (lambda b: b.span("x", 1, 2, role="Kernel"), "choose one of operator, kernel"),
        (lambda b: b.span("x", 1, 2, self_ns=1), "self_ns is not a column to give"),
        (lambda b: b.span("x", 1, 2, args={"a": object()}), "a dict that JSON can hold"),
        (lambda b: b.span("x", 1, 2, launch=7), "no record has the id 7"),
        (lambda b: b.span("x", 5, 6, parent=b.span("p", 0, 10)), "not inside its parent 'p'"),
        (lambda b: b.instant("x", 5, parent=b.total("p", 10)), "not inside its parent 'p'"),
        (lambda b: b.counter("x", 5, 1, args={}), "takes no args"),
    ],
)
def test_mistakes_are_named(add, message):
    builder = spanfold.Builder("test")
    with pytest.raises(spanfold.SpanfoldError, match=message):
        add(builder)
        builder.build()


def test_pandas_keeps_nanoseconds_beside_a_null():
    builder = spanfold.Builder("mine")
    builder.span("timed", 1_798_220_165_491_621_253, 1)
    builder.total("untimed", 5)
    assert builder.build().table.to_pandas()["start_ns"].dropna().tolist() == [1_798_220_165_491_621_253]


def test_args_keep_numpy_values_and_floats_that_json_lacks():
    builder = spanfold.Builder("mine")
    builder.instant("loss", 0, args={"a": np.float64(0.5), "b": np.arange(2), "c": [float("nan"), -np.inf]})
    assert json.loads(builder.build().table["args"][0].as_py()) == {
        "a": 0.5,
        "b": [0, 1],
        "c": ["nan", "-inf"],
    }


def test_spans_timed_in_cycles_nest():
    builder = spanfold.Builder("mine")
    outer = builder.span("outer", None, None, start_cycle=10, cycles=100)
    builder.span("given", None, None, start_cycle=20, cycles=30, parent=outer)
    builder.span("found", None, None, start_cycle=60, cycles=5)
    spans = by_name(builder.build())
    assert [(row["parent"], row["self_cycles"]) for row in spans.values()] == [
        (None, 65),
        ("outer", 30),
        ("outer", 5),
    ]


def test_launches_and_steps_are_found_and_those_given_stand():
    builder = spanfold.Builder("mine")
    builder.span("late", 500, 5, role="kernel", thread="s", correlation_id=7)
    builder.span("second", 100, 100, role="step")
    builder.span("first", 0, 100, role="step")
    builder.span("mm", 110, 50, role="operator", shape="[2]")
    builder.span("call", 120, 5, role="runtime", correlation_id=7)
    other = builder.span("other", 10, 5, step=40)
    builder.span("own", 600, 5, role="kernel", thread="s", correlation_id=7, launch=other)
    spans = by_name(builder.build())
    columns = ("id", "launch", "step", "launch_op", "launch_shape")
    assert [[spans[name][column] for column in columns] for name in ("late", "own", "first", "mm")] == [
        [0, "call", 1, "mm", "[2]"],
        [6, "other", 40, None, None],
        [2, None, 0, None, None],
        [3, None, 1, None, None],
    ]
