"""The synthetic participants table."""

import numpy as np
import pandas as pd

# A model takes a site of another study for its own only if the name says something.
_SITES = ("Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Pine", "Rowan", "Willow")


def make_people(n_case: int, n_control: int, n_sites: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw a table of children aged 4 to 18, indexed by participant_id, with both groups spread evenly over sites.

    There can be up to twelve sites.
    """
    order = rng.permutation(n_case + n_control)
    ids = pd.Index([f"sub-{number:03}" for number in range(1, len(order) + 1)], name="participant_id")
    columns = {
        "group": np.where(order < n_case, "ASD", "TD"),
        "site": [_SITES[number % n_sites] for number in order],
        "age": rng.uniform(4, 18, len(order)).round(1),
        "sex": rng.choice(["M", "F"], len(order), p=[0.7, 0.3]),
    }
    return pd.DataFrame(columns, index=ids)
