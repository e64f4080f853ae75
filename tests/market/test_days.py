import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from stocktune.market.days import by_day, centred_ranks, stable_sort


@given(st.integers(0, 999), st.integers(1, 300), st.sampled_from([np.float16, np.float32, np.float64]))
def test_ranks_and_order_match_the_plain_ones_with_ties_and_signed_zeros(seed, count, dtype):
    values = np.random.default_rng(seed).normal(size=(3, count)).round(1).astype(dtype)
    plain = values.astype(float)
    np.testing.assert_allclose(centred_ranks(values), (rankdata(plain, axis=1) - 0.5) / count - 0.5, atol=1e-6)
    np.testing.assert_array_equal(stable_sort(values)[0], np.argsort(plain, kind="stable"))


def test_days_come_in_order_without_empty_ones():
    assert [list(positions) for positions in by_day(np.array([300, 2, 300, 0]))] == [[3], [1], [0, 2]]
