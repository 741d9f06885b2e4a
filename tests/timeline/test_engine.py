"""The engine gives one profile for one set of events, however they reach it."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spanfold
from spanfold.model import forest
from spanfold.model.header import Source
from spanfold.support import limits
from spanfold.timeline import Chunk, TimelineBuilder
from spanfold.timeline.pairs import matched
from tests.traces import by_name, profile_of, span

ROLES = {"cpu_op": "operator", "cuda_runtime": "runtime", "kernel": "kernel", "user_annotation": "step"}
COMPARED = ["name", "role", "basis", "relation", "start_ns", "duration_ns", "self_ns", "step", "shape"]
COMPARED += ["correlation_id", "launch_op", "launch_shape", "process", "thread", "parent", "launch"]


@st.composite
def timelines(draw):
    """Spans that differ in their times, as only the order of adding settles a tie."""
    times = draw(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 20)), max_size=25, unique=True))
    spans = []
    for number, (start, length) in enumerate(times):
        category = draw(st.sampled_from(list(ROLES)))
        is_step, on_gpu = category == "user_annotation", category == "kernel"
        spans.append(
            {
                "name": f"ProfilerStep#{number}" if is_step else f"span {number}",
                "category": category,
                "role": ROLES[category],
                "process": "GPU 0" if on_gpu else "process 1",
                "thread": f"{'stream' if on_gpu else 'thread'} {draw(st.integers(1, 2))}",
                "start_ns": start * 1000,
                "duration_ns": length * 1000,
                "correlation_id": 100 + number if is_step else draw(st.integers(0, 3)),
                "shape": f"[{number}]",
                "step": number if is_step else None,
            }
        )
    return spans


def as_json(each):
    return span(
        each["name"],
        each["start_ns"] // 1000,
        each["duration_ns"] // 1000,
        cat=each["category"],
        pid=int(each["process"][-1]),
        tid=int(each["thread"][-1]),
        args={"correlation": each["correlation_id"], "Input Dims": json.loads(each["shape"])},
    )


def through_the_engine(spans, size):
    timeline = TimelineBuilder("test")
    for first in range(0, len(spans), size):
        part = spans[first : first + size]
        types = [
            timeline.event_type("span", timeline.track(each["process"], each["thread"]), role=each["role"])
            for each in part
        ]
        names = ("name", "start_ns", "duration_ns", "correlation_id", "shape", "step")
        timeline.add(
            Chunk(np.array(types), **{name: pa.array([each[name] for each in part]) for name in names})
        )
    return timeline.finish(Source("a"))


def compared(profile):
    assert spanfold.validate(profile) == []
    return [[row[column] for column in COMPARED] for row in by_name(profile).values()]


@settings(max_examples=60, deadline=None)
@given(timelines(), st.randoms(), st.integers(1, 9))
def test_json_chunks_and_the_builder_give_the_same_profile(tmp_path_factory, spans, random, size):
    expected = compared(profile_of(tmp_path_factory.mktemp("t"), list(map(as_json, spans))))
    random.shuffle(spans)
    assert compared(through_the_engine(spans, size)) == expected
    builder = spanfold.Builder("test")
    for each in spans:
        builder.span(**each)
    assert compared(builder.build()) == expected


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), max_size=30))
def test_pairs_match_as_with_a_stack(edges):
    stacks, expected = {0: [], 1: [], 2: []}, set()
    for row, (group, opens) in enumerate(edges):
        if opens:
            stacks[group].append(row)
        elif stacks[group]:
            expected.add((stacks[group].pop(), row))
    found = matched(
        np.array([group for group, _ in edges], int), np.array([opens for _, opens in edges], bool)
    )
    assert set(zip(*(side.tolist() for side in found), strict=True)) == expected


@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), max_size=40))
def test_the_innermost_ancestor_is_found_across_batches(rows):
    parent = [max(row - back, -1) for row, (back, _) in enumerate(rows)]

    def climb(row):
        return row if row < 0 or rows[row][1] else climb(parent[row])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forest, "_RUN_ROWS", 7)
        found = forest.nearest(np.array(parent, int), np.array([w for _, w in rows], bool))
    assert found.tolist() == list(map(climb, range(len(rows))))


def test_sources_keep_their_own_ids_launches_and_steps():
    timeline = TimelineBuilder("test")
    for source, name, role, start in [
        *((1, "kernel 1", "kernel", 5), (0, "step", "step", 0), (0, "call 0", "runtime", 4)),
        *((1, "call 1", "runtime", 6), (0, "kernel 0", "kernel", 7)),
    ]:
        kind = timeline.event_type("span", timeline.track("p", role, source=source), role=role)
        timeline.add(Chunk(kind, name, np.array([start]), np.array([9]), correlation_id=np.array([3])))
    profile = timeline.finish(Source("a", rank=0), Source("b", rank=1))
    assert spanfold.validate(profile) == []
    assert profile.table.select(["rank", "id", "name", "launch_id", "step"]).to_pydict() == {
        "rank": [0, 0, 0, 1, 1],
        "id": [0, 1, 2, 0, 1],
        "name": ["step", "call 0", "kernel 0", "kernel 1", "call 1"],
        "launch_id": [None, None, 1, 1, None],
        "step": [0, 0, 0, None, None],
    }


def test_too_many_threads_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TRACKS", 10)
    with pytest.raises(spanfold.SpanfoldError, match="over 10 threads"):
        profile_of(tmp_path, [span("a", 1, 1, tid=tid) for tid in range(12)])
