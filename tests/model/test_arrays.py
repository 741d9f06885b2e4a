import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from spanfold.model.arrays import INT64_MAX, NULL, combined, first_rows

KEY = st.sampled_from([0, 1, -1, 7, 2**30, 2**31 - 1, 2**31, -(2**31), 2**40, INT64_MAX, NULL])


@settings(max_examples=300)
@given(st.integers(1, 5).flatmap(lambda keys: st.lists(st.tuples(*[KEY] * keys), min_size=1, max_size=30)))
def test_combinations_of_keys_of_any_size_are_numbered_as_they_first_appear(rows):
    distinct = list(dict.fromkeys(rows))

    numbers = combined(*np.array(rows, np.int64).T)

    assert numbers.tolist() == [distinct.index(row) for row in rows]
    assert first_rows(numbers).tolist() == [rows.index(row) for row in distinct]
