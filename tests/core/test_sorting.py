import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.graph.sorting import distinct_rows, rows_in, sorted_pairs, without_repeats

IDS = st.sampled_from([-1, 0, 1, 2, 2**40, 2**40 + 1])  # two of the largest overflow one number
ROWS = st.lists(st.tuples(IDS, IDS, IDS))


def array(rows):
    return np.array(rows, np.int64).reshape(-1, 3)


@given(ROWS, ROWS)
def test_rows_behave_as_tuples_do(rows, others):
    assert [*map(tuple, distinct_rows(array(rows)))] == sorted(set(rows))
    assert [*map(tuple, without_repeats(array(rows)))] == list(dict.fromkeys(rows))
    assert rows_in(array(rows), array(others)).tolist() == [row in others for row in rows]
    keys, values, _ = array(rows).T + 1
    expected = sorted(zip(keys.tolist(), values.tolist(), strict=True))
    assert [*zip(*sorted_pairs(keys, values), strict=True)] == expected
