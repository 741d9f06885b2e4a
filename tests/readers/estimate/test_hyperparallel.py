import json

import pytest

from spanfold.errors import SpanfoldError
from spanfold.readers import read_location
from spanfold.readers.input import Options
from tests.support import FIXTURES, shared

RANKING = FIXTURES / "estimate/ranking.csv"


def read(path, **options):
    return read_location(str(path), options=Options(**options))


def rows(path, **options):
    return {row["name"]: row for row in read(path, **options).table.to_pylist()}


@pytest.mark.parametrize(
    "name", ["debug_constructed", "ranking_constructed", "measured_constructed_estimates"]
)
@pytest.mark.parametrize(
    ("strategy", "total", "compute", "bubble"), [(1, 1.24e14, 8e13, 0), (3, 1.39e14, 8.8e13, 2.2e13)]
)
def test_one_strategy_of_each_predicted_layout(name, strategy, total, compute, bubble):
    found = rows(shared(f"formats/estimate/samples/{name}.csv"), strategy=strategy)
    assert {(row["basis"], row["cost_unit"], row["duration_ns"]) for row in found.values()} == {
        ("predicted", "score", None)
    }
    assert found.pop("step")["cost"] == sum(row["cost"] for row in found.values()) == total
    assert sum(found[part]["cost"] for part in ("FW_COMPUTE", "BW_COMPUTE", "RECOMPUTE")) == compute
    assert found["BUBBLE"]["cost"] == bubble


@pytest.mark.parametrize(("strategy", "time", "idle"), [(1, 6100, 400), (2, 7000, 390), (3, 7600, 520)])
def test_idle_is_the_self_time_of_a_measured_step(strategy, time, idle):
    step = rows(shared("formats/estimate/samples/measured_constructed.csv"), strategy=strategy)["step"]
    assert (step["duration_ns"], step["self_ns"], step["basis"]) == (time * 10**6, idle * 10**6, "wall")


def test_the_other_columns_describe_the_step():
    args = json.loads(rows(RANKING, strategy=2)["step"]["args"])
    assert args == {
        "rank": "2",
        "DP": "1",
        "MP": "2",
        "PP": "2",
        "MB": "8",
        "SP": "True",
        "memory_mb": "27000",
    }


def test_a_stated_time_unit_gives_predicted_durations():
    part = rows(RANKING, strategy=1, unit="ms")["DP_COMM"]
    assert (part["duration_ns"], part["cost"], part["basis"]) == (700_500_000, None, "predicted")


def test_strategies_are_different_sources():
    assert len({read(RANKING, strategy=number).header.sources[0].id for number in (1, 2)}) == 2


def test_a_single_row_needs_no_choice_and_may_lack_its_parts(tmp_path):
    (tmp_path / "one.csv").write_text("rank,DP,score,FW_COMPUTE,BW_COMPUTE\n1,8,12.5,,\n")
    profile = read(tmp_path / "one.csv")
    assert profile.table["cost"].to_pylist() == [12.5]
    assert [notice.code for notice in profile.header.sources[0].warnings] == ["blank-parts"]


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (None, "2 rows are alternative strategies.*--strategy 1 to 2"),
        (0, "no strategy 0"),
        (3, "no strategy 3"),
    ],
)
def test_a_strategy_must_be_chosen(strategy, message):
    with pytest.raises(SpanfoldError, match=message):
        read(RANKING, strategy=strategy)


def test_scores_called_milliseconds_are_refused():
    with pytest.raises(SpanfoldError, match="if it is a score, omit --unit"):
        read(shared("formats/estimate/samples/debug_constructed.csv"), strategy=1, unit="ms")


def test_a_bubble_rounded_below_zero_is_reported(tmp_path):
    (tmp_path / "one.csv").write_text("score,FW_COMPUTE,BW_COMPUTE,BUBBLE\n3,1,2,-0.015625\n")
    profile = read(tmp_path / "one.csv")
    assert profile.table["cost"].to_pylist() == [3, 1, 2]
    assert [notice.code for notice in profile.header.sources[0].warnings] == ["negative-bubble"]


@pytest.mark.parametrize("row", ["ranks,,,", "ranks,ms,ms,ms"])
def test_a_row_of_units_does_not_shift_the_strategies(tmp_path, row):
    (tmp_path / "two.csv").write_text(f"DP,score,FW_COMPUTE,BW_COMPUTE\n{row}\n8,3,1,2\n4,6,2,4\n")
    with pytest.raises(SpanfoldError, match="line 2: "):
        read(tmp_path / "two.csv", strategy=2)


def test_parts_are_in_one_order_whatever_the_columns(tmp_path):
    (tmp_path / "one.csv").write_text("BW_COMPUTE,FW_COMPUTE\n2,1\n")
    assert [(name, row["cost"]) for name, row in rows(tmp_path / "one.csv").items()] == [
        ("step", 3),
        ("FW_COMPUTE", 1),
        ("BW_COMPUTE", 2),
    ]
