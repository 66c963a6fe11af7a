"""Scoring a file of patients: its rows as they were, with each one's total and risk."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import IO

import numpy as np
import pandas as pd

from autoscore.card.names import name_key
from autoscore.card.scorecard import Scorecard
from autoscore.data.mapping import map_columns, source_columns
from autoscore.data.reading import read_cells
from autoscore.data.writing import write_csv
from autoscore.study.outputs import StrPath, output_file


@dataclass(frozen=True, eq=False)
class Scored:
    """The input's columns and then the card's. `renamed` has the input's names that had to make way."""

    table: pd.DataFrame
    renamed: dict[str, str]

    @property
    def refusals(self) -> "pd.Series[str]":
        """Why each row without a total has none, by row number: the first patient is row 1."""
        reasons = self.table["refused"].to_numpy(object)
        rows = np.flatnonzero(reasons != "")
        return pd.Series(reasons[rows], rows + 1)

    def write(self, target: StrPath | IO[str]) -> None:
        if not isinstance(target, str | PathLike):
            write_csv(self.table, target)
            return
        with output_file(target, "score") as draft:
            write_csv(self.table, draft)


def score_file(
    card: Scorecard | StrPath,
    data: StrPath,
    *,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> Scored:
    """Score every row. `columns` and `units` give the file's name and unit for any of the card's variables."""
    card = card if isinstance(card, Scorecard) else Scorecard.load(card)
    found = read_cells(data, sheet=sheet)
    sources = source_columns(found.cells, card, columns or {}, source=str(data))
    # Where the file holds nothing but the card's items, an empty row is a patient with none recorded.
    if found.cells.shape[1] > len(set(sources.values())):
        found = found.take(~found.empty_rows())
    coded = {item.variable for item in card.items if item.kind == "levels"}
    values = {name: found.typed(at, as_text=name in coded) for name, at in sources.items()}
    results = card.explain(map_columns(pd.DataFrame(values, copy=False), card, units=units))
    renamed = _make_way(list(found.cells.columns), list(results.columns))
    return Scored(pd.concat([found.cells.rename(columns=renamed), results], axis=1), renamed)


def _make_way(headers: list[str], added: list[str]) -> dict[str, str]:
    """Find new names for the input's columns that are named as ours, so that `total` is always the total."""
    taken = {name_key(name) for name in headers + added}
    renamed = {}
    for header in (header for header in headers if name_key(header) in map(name_key, added)):
        name = f"{header.strip()}_input"
        while name_key(name) in taken:
            name += "_input"
        taken.add(name_key(name))
        renamed[header] = name
    return renamed
