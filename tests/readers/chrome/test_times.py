from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from spanfold.readers.chrome.json.times import NULL, parse_times

PLAIN = st.from_regex(r"-?(0|[1-9][0-9]{0,21})(\.[0-9]{1,5})?", fullmatch=True)
ANY = PLAIN | st.floats(allow_nan=False, allow_infinity=False).map(repr) | PLAIN.map('"{}"'.format)


@given(st.lists(PLAIN, min_size=1) | st.lists(ANY, min_size=1))
def test_times_are_the_nearest_nanosecond(texts):
    exact = [round(Fraction(text.strip('"')) * 1000) for text in texts]
    values, odd = parse_times(list(map(Raw, texts)))
    assert values.tolist() == [value if abs(value) < 2**63 - 1 else NULL for value in exact]
    assert set(odd) == {row for row, value in enumerate(values) if value == NULL}


def test_absent_and_foreign_values_are_null():
    values, odd = parse_times(list(map(Raw, ["null", "0", '"1,00,2"', "null", "[1,2]", "null"])))
    assert values.tolist() == [NULL, 0, NULL, NULL, NULL, NULL]
    assert odd == {2: b'"1,00,2"', 4: b"[1,2]"}
