"""Columns such as sex, site or age as a few groups, none so small that it shows one patient."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from autoscore.card.cells import NOT_RECORDED, cell_text, distinct_cells, level_key, read_number
from autoscore.card.items import NumericItem
from autoscore.data.check.roles import role_by_name
from autoscore.data.columns import Rows
from autoscore.evaluate.ranks import Codes

MOST_GROUPS = 12
FEWEST_ROWS = 10
UNRECORDED, POOLED = "not recorded", "all others"


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group, as a position in `groups`."""

    variable: str
    codes: Codes
    groups: tuple[str, ...]

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows])

    def pooled(self, most: int = MOST_GROUPS) -> Self:
        """Keep the largest groups in their order, and pool the small ones and the rest."""
        sizes = np.bincount(self.codes, minlength=len(self.groups))
        largest = np.argsort(-sizes, kind="stable")[: most if np.count_nonzero(sizes) <= most else most - 1]
        kept = np.sort(largest[sizes[largest] >= FEWEST_ROWS])
        codes = np.full(len(sizes), len(kept))
        codes[kept] = np.arange(len(kept))
        rest = [POOLED] if sizes[kept].sum() < sizes.sum() else []
        return replace(self, codes=codes[self.codes], groups=(*(self.groups[at] for at in kept), *rest))

    def crossed(self, other: "Grouping") -> "Grouping":
        groups = tuple(f"{mine}, {theirs}" for mine in self.groups for theirs in other.groups)
        codes = self.codes * len(other.groups) + other.codes
        return Grouping(f"{self.variable} and {other.variable}", codes, groups).pooled(len(groups))


def read_grouping(variable: str, column: "pd.Series[Any]") -> Grouping:
    """Read levels as a card does, whatever their case. Numbers with many values are cut at their quartiles.

    A categorical column is always levels, in its own order. So are codes for a site, a payer or a race.
    """
    codes, cells = distinct_cells(column)
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if column.dtype.kind in "iuf" and len(cells) > MOST_GROUPS and role_by_name(variable) != "subgroup":
        return _quarters(variable, column)
    texts: dict[str, str] = {}
    for cell in cells:
        if level_key(cell) not in NOT_RECORDED:
            texts.setdefault(level_key(cell), cell_text(cell))
    keys = list(texts) if categorical else sorted(texts, key=lambda key: (read_number(key), key))
    places = {key: at for at, key in enumerate(keys)}
    recoded = np.array([*(places.get(level_key(cell), len(keys)) for cell in cells), len(keys)])
    return Grouping(variable, recoded[codes], (*(texts[key] for key in keys), UNRECORDED))


def _quarters(variable: str, column: "pd.Series[Any]") -> Grouping:
    values = column.to_numpy(np.float64, na_value=np.nan)
    known = values[np.isfinite(values)]
    whole = bool((known % 1 == 0).all())
    quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="higher")
    cuts = sorted({float(cut if whole else f"{cut:.3g}") for cut in quartiles if abs(cut) < 1e15})
    item = NumericItem(
        variable="group", cuts=tuple(cuts), points=(0,) * (len(cuts) + 1), decimals=0 if whole else None
    )
    codes = np.minimum(item.locate_numbers(values), item.n_bands).astype(np.intp)
    return Grouping(variable, codes, (*(band.text for band in item.bands), UNRECORDED))
