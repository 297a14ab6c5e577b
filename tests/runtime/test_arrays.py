import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bids_asd.runtime.arrays import median


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 9), st.sampled_from([0, 1]))
def test_the_median_is_numpys_on_either_axis_and_with_ties(seed, n_rows, n_columns, axis):
    values = np.random.default_rng(seed).normal(size=(n_rows, n_columns)).round(1)
    np.testing.assert_array_equal(median(values, axis), np.median(values, axis))
