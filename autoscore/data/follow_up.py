"""Follow-up times, and the horizons at which a card gives risks."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.errors import InputError
from autoscore.card.tally import Mask
from autoscore.card.values import Floats, cell_text, number_text, read_numbers

# The times at which clinicians are used to quoting a risk.
_CUSTOMARY = {
    "hours": (1, 2, 4, 6, 12, 24, 48, 72, 168, 336, 720),
    "days": (1, 2, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650),
    "weeks": (1, 2, 4, 8, 12, 26, 52, 104, 260),
    "months": (1, 3, 6, 12, 24, 36, 60, 120),
    "years": (0.25, 0.5, 1, 2, 3, 5, 10, 15, 20),
}


def read_times(column: "pd.Series[Any]") -> Floats:
    """Read follow-up times; NaN is unknown. A time of 0, an event on the first day, is kept."""
    if column.dtype.kind in "mM":
        raise InputError(f"{column.name!r} must hold numbers, such as days from the start, and not dates.")
    times = read_numbers(column)
    if (wrong := np.isinf(times) | (times < 0)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{column.name!r} is {cell_text(column.iloc[row])[:40]!r} in row {row + 1}, but a follow-up time "
            f"is a number, never negative. Correct or empty the {wrong.sum():,} such cell(s)."
        )
    return times


def time_unit(name: str) -> str:
    """Return the unit that a column's name states, or "".

    >>> time_unit("follow_up_days"), time_unit("time")
    ('days', '')
    """
    words = re.findall("[a-z]+", name.lower())
    return next((unit for unit in _CUSTOMARY if unit in words or unit[:-1] in words), "")


def default_horizons(time: Floats, event: Mask, unit: str) -> tuple[float, ...]:
    """Return up to three round times, by which about a quarter, a half and most of the events have happened.

    A tenth of the patients are still followed at the last.
    """
    followed = time[time > 0]
    last = float(np.quantile(followed, 0.9, method="lower"))
    plain = [float(f"{step}e{power}") for power in range(-6, 13) for step in (1, 2, 3, 5)]
    customary = [each for each in _CUSTOMARY.get(unit, ()) if each <= last]
    rounds = np.array(customary or [each for each in plain if each <= last] or [last], float)
    happened = time[event & (time > 0)]
    aims = np.quantile(happened if len(happened) else followed, [0.25, 0.5, 0.95])
    return tuple(sorted({float(rounds[np.abs(np.log(rounds / aim)).argmin()]) for aim in aims}))


def check_horizons(horizons: Sequence[float], time: Floats) -> None:
    """Refuse a horizon about which the data say nothing."""
    if horizons[-1] > time.max():
        raise InputError(
            f"The horizon {number_text(horizons[-1])} is past the last follow-up, at "
            f"{number_text(time.max())}. Choose an earlier one, in the unit of the follow-up time."
        )
