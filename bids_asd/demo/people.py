"""The synthetic participants table."""

import numpy as np
import pandas as pd


def make_people(n_case: int, n_control: int, n_sites: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw a table of children aged 4 to 18, indexed by participant_id, with both groups spread evenly over sites."""
    order = rng.permutation(n_case + n_control)
    ids = pd.Index([f"sub-{number:03}" for number in range(1, len(order) + 1)], name="participant_id")
    columns = {
        "group": np.where(order < n_case, "ASD", "TD"),
        "site": [f"Site{number % n_sites + 1}" for number in order],
        "age": rng.uniform(4, 18, len(order)).round(1),
        "sex": rng.choice(["M", "F"], len(order), p=[0.7, 0.3]),
    }
    return pd.DataFrame(columns, index=ids)
