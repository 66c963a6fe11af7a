"""The one rule for small groups: nothing is printed that so few patients stand behind that it could show one."""

from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

FEWEST_PATIENTS = 10


@overload
def can_show(patients: float) -> bool: ...
@overload
def can_show(patients: NDArray[Any]) -> NDArray[np.bool_]: ...
def can_show(patients: Any) -> Any:
    """Say whether a level, a cell's text or a figure that this many patients stand behind may be printed.

    >>> can_show(9), can_show(10)
    (False, True)
    """
    return patients >= FEWEST_PATIENTS


def patients_by_group(
    codes: NDArray[Any], n_groups: int, patients: ArrayLike | None = None
) -> NDArray[np.intp]:
    """Count the patients in each group, given each row's group. A negative code is no group.

    Without `patients`, each row is one. With them, ten visits by one patient still count once.

    >>> patients_by_group(np.array([0, 0, 0, 1, -1]), 2, ["a", "a", "b", "a", "c"]).tolist()
    [2, 1]
    """
    grouped = codes >= 0
    groups = codes[grouped].astype(np.int64)
    if patients is not None:
        people = pd.factorize(np.asarray(patients)[grouped], use_na_sentinel=False)[0]
        groups = pd.unique(people * n_groups + groups) % max(n_groups, 1)
    return np.bincount(groups, minlength=n_groups)
