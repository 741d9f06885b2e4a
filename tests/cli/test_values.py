import pytest

from spanfold import SpanfoldError
from spanfold.cli import values


@pytest.mark.parametrize(
    ("text", "ns"),
    [
        ("0", 0),
        ("1.5ms", 1_500_000),
        ("-120 US", -120_000),
        (".5\u00b5s", 500),
        ("1775078610.000000001s", 1775078610000000001),
    ],
)
def test_times_are_exact(text, ns):
    assert values.time_ns("--x", text) == ns


@pytest.mark.parametrize("text", ["", "10", "ms", "1.5ns", "1e3us", "5min", "9" * 5000 + "s"])
def test_what_is_not_a_time(text):
    with pytest.raises(SpanfoldError, match=r"^--x: "):
        values.time_ns("--x", text)


@pytest.mark.parametrize("text", ["1ms..2.5ms", "1ms:2.5ms", "1ms-2.5ms", "1ms, 2500us"])
def test_windows(text):
    assert values.window_ns(text) == (1_000_000, 2_500_000)


def test_a_window_may_be_open():
    assert [values.window_ns(text) for text in ("..1us", "1us..")] == [(None, 1000), (1000, None)]


def test_numbers_and_offsets():
    assert values.numbers("--steps", ["3, 5-7", "9..9"]) == [range(3, 4), range(5, 8), range(9, 10)]
    assert values.offsets_ns(["3=-1us", "rank=2/a.json=5ns"]) == {3: -1000, "rank=2/a.json": 5}
    for bad in ("7-5", "x", "-1"):
        with pytest.raises(SpanfoldError, match="rising range"):
            values.numbers("--steps", [bad])
    for bad in (["5us"], ["1=1us", "1=2us"]):
        with pytest.raises(SpanfoldError, match="must name a rank or an input"):
            values.offsets_ns(bad)
