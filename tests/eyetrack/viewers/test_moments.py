import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bids_asd.eyetrack.viewers.moments import views_of


@given(st.integers(0, 10**6), st.integers(0, 60))
def test_a_person_who_returns_to_a_moment_has_one_view_of_it(seed, n_points):
    rng = np.random.default_rng(seed)
    person, moment = np.sort(rng.integers(3, size=n_points)), rng.integers(4, size=n_points)
    view, moment_of_view = views_of(person, moment, 4)
    pairs = sorted(set(zip(person, moment, strict=True)))
    assert [pairs[number] for number in view] == list(zip(person, moment, strict=True))
    assert moment_of_view.tolist() == [own for _, own in pairs]
