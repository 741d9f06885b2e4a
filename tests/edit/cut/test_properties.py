from random import Random

import pytest

import spanfold
from spanfold.edit.cut import self_time
from spanfold.model.columns import COUNTED
from spanfold.model.profile import known_rows, scan
from tests.edit.cut.inputs import (
    in_batches,
    in_row_groups,
    random_events,
    random_totals,
    trace,
    without_phases,
)
from tests.edit.cut.oracle import naive_cut
from tests.model.test_counting import specified
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")


def random_options(random):
    start = random.randrange(450) * 1000
    options = {
        "window_ns": (start, start + random.choice([1, 20_000, 200_000])),
        "steps": random.sample(range(4), random.choice([1, 2])),
        "ranks": [random.randrange(2)],
        "tracks": random.sample(["GPU 0", "thread 1", "thread 2", "totals"], 2),
        "categories": random.sample(["cpu_op", "kernel", "cuda_runtime", "python_function", "stage"], 3),
        "drop_python": True,
        "drop_args": True,
        "min_duration_ns": random.choice([1, 3_000, 30_000]),
    }
    return dict(random.sample(list(options.items()), random.choice([1, 1, 2, 3])))


def check(profile, rows, options):
    expected = naive_cut(rows, **options)
    if not expected:
        with pytest.raises(spanfold.SpanfoldError, match="keeps nothing"):
            spanfold.cut(profile, **options)
        return
    result = spanfold.cut(profile, **options)
    uncounted = [{name: row[name] for name in row if name not in COUNTED} for row in expected]
    assert result.table.drop_columns(COUNTED).to_pylist() == uncounted, options
    for row, counts, _ in specified(result):
        assert [row["counted_ns"], row["counted_cycles"]] == counts, options
    assert known_rows(result) in (None, len(expected))
    assert [source.id for source in result.header.sources] == list(
        dict.fromkeys(r["source_id"] for r in expected)
    )
    threads = {track.id for track in result.header.tracks if track.parent_id is not None}
    assert threads == {row["track_id"] for row in expected}
    alone = [value for batch in scan(result, ["self_ns"]) for value in batch["self_ns"].to_pylist()]
    assert alone == [row["self_ns"] for row in expected]


@pytest.mark.parametrize("seed", range(6))
def test_a_cut_agrees_with_the_naive_one(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(self_time, "_PARENTS_AT_ONCE", 50)
    random = Random(seed)
    ranks = [trace(tmp_path / f"{rank}.json", random_events(random), rank) for rank in range(2)]
    ranks[0] = without_phases(ranks[0])
    profile = in_batches(spanfold.merge([*ranks, random_totals(random)]), random.choice([13, 40, 1000]))
    rows = profile.table.to_pylist()
    if seed % 2:
        profile = in_row_groups(profile, tmp_path / "all.parquet", random.choice([13, 40]))
    for _ in range(5):
        check(profile, rows, random_options(random))
    start = random.randrange(100, 400) * 1000
    check(profile, rows, {"window_ns": (start, start + 10_000)})


@pytest.mark.parametrize(
    "options",
    [
        {"steps": [1]},
        {"window_ns": (3_000_000, 6_000_000)},
        {"min_duration_ns": 20_000},
        {"tracks": ["GPU 2"]},
    ],
)
def test_a_real_trace(options):
    profile = spanfold.read(shared("formats/kineto/traces/mi250-toy-train.json.gz"))
    rows = profile.table.to_pylist()
    assert 0 < len(naive_cut(rows, **options)) < len(rows)
    check(in_batches(profile, 50), rows, options)


def test_a_cut_that_drops_no_span_finds_the_self_times_that_the_readers_did(tmp_path):
    random = Random(0)
    events = [*random_events(random), {"ph": "i", "name": "mark", "pid": 99, "tid": 99, "ts": 0}]
    profile = spanfold.merge([trace(tmp_path / "t.json", events), random_totals(random)])
    before, after = (
        [row for row in each.table.to_pylist() if row["kind"] != "flow" and row["name"] != "mark"]
        for each in (profile, spanfold.cut(profile, tracks=["GPU 0", "process 10", "totals"]))
    )
    assert after == before
