"""From a hospital's raw tables, real or simulated, to one row per visit."""

import pandas as pd

from autoscore.cohort.simulated_triage import triage_table
from autoscore.cohort.simulation import draw_visits


def simulate_visits(n_visits: int, *, seed: int = 0) -> pd.DataFrame:
    """Return simulated emergency visits from 2016 to 2020: what is known at triage, and `admitted`.

    Patients return, some vital signs are missing, and a pandemic begins in March 2020.

    >>> simulate_visits(100).shape
    (100, 22)
    """
    return triage_table(draw_visits(n_visits, seed))
