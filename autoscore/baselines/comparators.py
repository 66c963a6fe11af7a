"""A column of the table, such as a triage level, as a rival to the card."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from autoscore.card.cells import read_numbers
from autoscore.card.errors import InputError, listing
from autoscore.card.inputs import LevelInput
from autoscore.card.names import find_columns
from autoscore.card.schema import parse
from autoscore.evaluate.prediction import Prediction

# "higher" or "lower", whichever end of a column is the sicker; or its levels from the least sick to the sickest.
Direction = str | Sequence[str]


def column_prediction(table: pd.DataFrame, name: str, sicker: Direction, *, label: str = "") -> Prediction:
    """Return a column as a score. Its direction is never guessed from the outcome.

    >>> column_prediction(pd.DataFrame({"esi": [1, 3, None]}), "esi", "lower").score.tolist()
    [-1.0, -3.0, nan]
    """
    cells = table.iloc[:, find_columns(table.columns, [name])[0]]
    if isinstance(sicker, str):
        if sicker not in ("higher", "lower"):
            raise InputError(
                f'Say whether "higher" or "lower" values of {name!r} are sicker, not {sicker!r}.'
            )
        score = read_numbers(cells) * (1 if sicker == "higher" else -1)
        note = f"{sicker.capitalize()} is sicker."
        way_out = "list its levels from the least sick to the sickest"
    else:
        score = parse(LevelInput, {"variable": name, "levels": sicker}).read(cells)
        note, way_out = f"From the least sick: {listing(sicker, 20)}.", "add it to the list of levels"
    if (unread := np.isinf(score)).any():
        raise InputError(
            f"The comparator {name!r} holds {listing(cells[unread].unique(), 3)}, which has no place in its "
            f"order. Empty those cells, or {way_out}."
        )
    if (gaps := np.isnan(score)).all():
        raise InputError(f"The comparator {name!r} is empty. Leave it out.")
    if gaps.any():
        note += " Rows where it was not recorded are left out of its comparisons."
    return Prediction(name, label or name, score, kind="column", note=note)
