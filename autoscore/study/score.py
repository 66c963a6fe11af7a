"""Scoring a table: its rows as they were, with each patient's total and risk beside them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.cells import read_numbers
from autoscore.card.errors import InputError, listing
from autoscore.card.inputs import NumberInput
from autoscore.card.names import name_key
from autoscore.card.scorecard import Scorecard
from autoscore.data.files.grid import CellGrid
from autoscore.data.files.reading import Source, grid_table, open_table, part_names, split_pressures
from autoscore.data.files.rows import column_names
from autoscore.data.files.writing import as_grid, side_by_side
from autoscore.data.mapping import coded_columns, map_columns, other_unit, source_columns
from autoscore.study.in_use import OTHER_TABLES, CardSource, absent_inputs, declared_vitals, load_card
from autoscore.study.outputs import StrPath, output_file


@dataclass(frozen=True, eq=False)
class ScoredTable:
    """A table's `rows`, what `explain` says of each, and `notes` on how the table was read."""

    rows: CellGrid
    explained: pd.DataFrame
    notes: tuple[str, ...]
    only_signs_alert: bool = False

    @property
    def n_unscored(self) -> int:
        return int(self.explained["total"].isna().sum())

    @property
    def alerts(self) -> str:
        """Say how many patients alert, if the card has alerts."""
        alerts, signs = self.explained.get("alert"), self.explained.get("danger_signs", pd.Series())
        if alerts is not None and self.only_signs_alert:
            return (
                f"The card has no threshold, so only danger signs alert: {alerts.sum():,} of {len(alerts):,} "
                "patient(s) have one. Without a sign, alert is blank however high the risk."
            )
        if alerts is None or alerts.isna().all():
            return ""
        untold = f" For {alerts.isna().sum():,} more it is not known." if alerts.hasnans else ""
        by_sign = (signs.notna() & (signs != "")).sum()
        return f"{alerts.sum():,} of {len(alerts):,} patient(s) alert, {by_sign:,} by a danger sign.{untold}"

    def refusals(self, most: int) -> list[str]:
        """Say why the first rows without a total have none. Row 1 is the first patient."""
        rows = np.flatnonzero(self.explained["total"].isna())[:most]
        said = self.explained.iloc[rows]
        return [
            f"Row {row + 1}: {refused or f'not recorded: {gaps}'}."
            for row, refused, gaps in zip(rows, said["refused"], said["not_recorded"], strict=True)
        ]

    def csv(self) -> Iterator[bytes]:
        """Yield the result in pieces, as UTF-8."""
        names = _new_names(list(self.explained.columns), self.rows.header)
        return side_by_side(self.rows, self.explained.rename(columns=names))

    def save(self, path: StrPath) -> None:
        if Path(path).suffix.lower() in (".json", *OTHER_TABLES):
            raise InputError(
                f"Scores are written as CSV. Give `out` the name {Path(path).with_suffix('.csv')}."
            )
        with output_file(path, "score") as draft, draft.open("wb") as file:
            file.writelines(self.csv())


def score_table(
    card: CardSource,
    data: Source,
    *,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> ScoredTable:
    """Score every row. `columns` gives the table's name for any input of the card, and `units` its unit."""
    loaded, columns, units = load_card(card), columns or {}, units or {}
    opened = open_table(data, sheet=sheet, encoding=encoding, decimal=decimal)
    offered = _offered(opened)
    if isinstance(loaded, Scorecard):
        found = source_columns([each.name for each in offered], loaded, columns, units)
        rows, table = _patients(
            opened, [offered[at] for at in found.values()], coded_columns(loaded, columns)
        )
        table = map_columns(table, loaded, columns=columns, units=units)
        explained = loaded.explain(table)
        notes = [finding.message for finding in absent_inputs(loaded, table)]
        notes += _refused_for_signs(loaded, table)
        if explained["total"].hasnans or loaded.danger_signs:
            notes += _unit_hints(loaded, table, units)
    else:
        from autoscore.baselines.vital_columns import could_be_vital

        # A published score finds its inputs under their usual names, and has columns of its own.
        declared = declared_vitals(columns, units)
        named = set(map(name_key, declared))
        vitals = [each for each in offered if name_key(each.name) in named or could_be_vital(each.name)]
        rows, table = _patients(opened, vitals or offered, ())
        explained, notes = loaded.explain(table, declared=declared), []
    if explained["total"].hasnans:
        notes += [f"{variable} was read from the column {name!r}." for variable, name in columns.items()]
    if rows.notes:
        notes.append(f"Left out as units, totals or notes: {listing(rows.notes, 3)}.")
    renamed = _new_names(list(explained.columns), rows.header)
    notes += [f"The table has its own {old!r}, so the new one is {new!r}." for old, new in renamed.items()]
    only_signs_alert = isinstance(loaded, Scorecard) and bool(loaded.danger_signs) and not loaded.threshold
    return ScoredTable(rows, explained, tuple(notes), only_signs_alert)


class _Offered(NamedTuple):
    """A name that a card can read, and the header and position of the column that it comes from."""

    name: str
    header: str
    position: int


def _offered(opened: CellGrid | pd.DataFrame) -> list[_Offered]:
    """List the table's columns, and then the two pressures within any column such as BP."""
    headers = column_names(opened.header) if isinstance(opened, CellGrid) else list(map(str, opened.columns))
    taken = set(map(name_key, headers))
    return [_Offered(header, header, at) for at, header in enumerate(headers)] + [
        _Offered(part, header, at)
        for at, header in enumerate(headers)
        if taken.isdisjoint(map(name_key, part_names(header)))
        for part in part_names(header)
    ]


def _patients(
    opened: CellGrid | pd.DataFrame, wanted: Sequence[_Offered], text_columns: Sequence[str]
) -> tuple[CellGrid, pd.DataFrame]:
    """Return the rows to write back, and the columns to score."""
    positions = {each.position for each in wanted}
    paired = {each.header for each in wanted if each.name != each.header}
    if isinstance(opened, pd.DataFrame):
        return as_grid(opened), split_pressures(opened, paired)
    # Where a table has only the card's columns, an empty row is a patient with nothing recorded.
    rows = opened if len(positions) == len(opened.header) else opened.without_blank_rows()
    return rows, split_pressures(grid_table(rows, list(positions), text_columns=text_columns), paired)


def _refused_for_signs(card: Scorecard, table: pd.DataFrame) -> Iterator[str]:
    """Count the refused values that danger signs read and no item does: their rows still get a total."""
    names = {name for sign in card.signs for name in sign.variables}
    names -= {name for item in card.items for name in item.inputs}
    if not names:
        return
    tally = card.tally(table)
    refused = {name: np.isinf(tally.values(name)) for name in tally.columns if name in names}
    if count := sum(int(rows.sum()) for rows in refused.values()):
        row, name = min((int(rows.argmax()), name) for name, rows in refused.items() if rows.any())
        yield (
            f"{count:,} value(s) could not be checked for a danger sign, being unreadable or impossible. "
            f"The first is in row {row + 1}: {tally.inputs[name].refusal(tally.columns[name].iloc[row])}. "
            "Row 1 is the first patient. Check these patients, and correct each value."
        )


def _unit_hints(card: Scorecard, table: pd.DataFrame, units: Mapping[str, str]) -> Iterator[str]:
    for name, wanted in card.all_inputs.items():
        if not isinstance(wanted, NumberInput) or name not in table or name in units:
            continue
        if other := other_unit(card, wanted, read_numbers(table[name])):
            yield f"{name} looks to be in {other.words}. If all of it is, give `units` {name}={other.unit.lstrip('°')}."


def _new_names(added: Sequence[str], header: Sequence[str]) -> dict[str, str]:
    """Name afresh the added columns that the table already has."""
    taken, names = set(map(name_key, header)), {}
    for name in added:
        free = name
        while name_key(free) in taken:
            free = f"new_{free}"
        if free != name:
            names[name] = free
    return names
