import io

import pytest

from spanfold.errors import SpanfoldError
from spanfold.readers import read_location
from spanfold.readers.estimate import recognise
from spanfold.readers.input import Input, Options
from tests.support import FIXTURES, shared

HEADER = "path,value,unit\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "costs.csv").write_bytes(text.encode())
        return read_location(str(tmp_path / "costs.csv"), options=Options(**options))

    return read


def columns(profile, *names):
    return [tuple(row.values()) for row in profile.table.select(names).to_pylist()]


def test_scores_are_predicted_and_parents_are_summed():
    profile = read_location(str(FIXTURES / "estimate/predicted.csv"))
    assert columns(profile, "name", "parent_id", "cost", "layer", "op") == [
        ("layer.0", None, 4200.5, 0, None),
        ("attention", 0, 1500, 0, "attention"),
        ("mlp", 0, 2700.5, 0, None),
        ("up", 2, 1800, 0, "up"),
        ("down", 2, 900.5, 0, "down"),
        ("layer.1", None, 1500, 1, None),
        ("attention", 5, 1500, 1, "attention"),
        ("head", None, 1250, None, "head"),
    ]
    assert set(columns(profile, "basis", "cost_unit", "duration_ns")) == {("predicted", "score", None)}


def test_measured_times_may_mix_units():
    profile = read_location(str(FIXTURES / "estimate/measured.csv"))
    times = dict(columns(profile, "name", "duration_ns"))
    assert (times["layer.0"], times["head"]) == (991_750, 290_000)
    assert set(columns(profile, "kind", "basis", "cost")) == {("total", "wall", None)}
    assert profile.header.sources[0].warnings == ()


def test_a_predicted_time_is_a_duration(read):
    profile = read("path,value,unit,basis,note\na,1.5,µs,Predicted,roofline\n")
    assert columns(profile, "duration_ns", "basis", "args") == [(1500, "predicted", '{"note":"roofline"}')]


def test_passes_belong_to_their_op(read):
    profile = read("path,value\nblk.2/ffMM/forward,1\nblk.2/ffMM/backward,2\n", unit="GFLOP")
    assert columns(profile, "op", "layer", "cost", "cost_unit") == [
        (op, 2, cost, "GFLOP") for op, cost in [(None, 3), ("ffMM", 3), ("ffMM", 1), ("ffMM", 2)]
    ]


def test_the_proposal_samples():
    predicted, measured = (
        read_location(str(shared(f"formats/estimate/samples/proposal_{name}_constructed.csv")))
        for name in ("predicted", "measured")
    )
    assert [cost for parent, cost in columns(predicted, "parent_id", "cost") if parent is None] == [
        1000,
        1030,
    ]
    roots = [row[1:] for row in columns(measured, "parent_id", "duration_ns", "basis") if row[0] is None]
    assert roots == [(79_000, "wall"), (83_500, "wall"), (14_000, "wall")]
    assert [notice.code for notice in measured.header.sources[0].warnings] == ["basis-assumed"]


@pytest.mark.parametrize(
    "text",
    [
        "My model\r\n\r\nPath;Value;Unit\r\na;1234,5;US\r\n;;\r\nb;2000;us\r\n",
        "unit\tpath\tvalue\nus\t/a/\t1.2345e3\nus\tb\t2000.\n",
        'path, value, unit\na, "1,234.5", us\nb, "2,000", us\n',
        "path;value;unit\na;1.234,5;us\nb;2.000;us\n",
        "path;value;unit\na;1 234,5;us\nb;2,000;ms\n",
    ],
)
def test_files_as_people_save_them(read, text):
    assert columns(read(text), "name", "duration_ns") == [("a", 1_234_500), ("b", 2_000_000)]


def test_a_path_thousands_deep(read):
    assert columns(read(f"{HEADER}{'a/' * 5000},7,score\n"), "cost") == [(7,)] * 5000


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "a header and no rows"),
        ("a,fast,us", "line 2: value is 'fast'"),
        ("a,-1,us", "a number of 0 or more"),
        ("a,nan,us", "a number of 0 or more"),
        ("a,,us", "value is ''"),
        ('a,"1,234",us', "line 2: '1,234' could be thousands or a fraction"),
        ("a,25,5,us", "more cells than the header"),
        ("a,1e30,s", "over a century"),
        ("a,1", "has no unit"),
        (",1,us", "has no path"),
        ("a,1,us\nb,1,score", "line 3: 'score' cannot be added to 'us'"),
        ("a,1,us\na,2,us", "line 3: 'a' repeats, contains or lies inside the path on line 2"),
        ("a,1,us\na/b,2,us", "line 3: 'a/b' repeats"),
        ("a/b,1,us\na,2,us", "line 3: 'a' repeats"),
    ],
)
def test_bad_rows_are_refused(read, rows, message):
    with pytest.raises(SpanfoldError, match=message):
        read(HEADER + rows)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,us,guessed", "choose one of predicted, measured"),
        ("a,1,score,measured", "is not a time"),
        ("a,1,us,predicted\nb,1,us,", "give every row one basis"),
    ],
)
def test_bad_bases_are_refused(read, rows, message):
    with pytest.raises(SpanfoldError, match=message):
        read(f"path,value,unit,basis\n{rows}")


def test_the_unit_option_cannot_overrule_the_file(read):
    with pytest.raises(SpanfoldError, match="its unit is 'us', not 'ms'"):
        read(f"{HEADER}a,1,us", unit="ms")


def test_json_that_quotes_the_header_is_not_a_table():
    assert not recognise(Input("trace.json", io.BytesIO(b'[\n {"name": "a,path,value,unit,b"}]')))
