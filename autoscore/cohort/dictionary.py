"""The variable dictionary: what each column is, and when it becomes known. It travels beside the table."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from autoscore.card.cells import read_number
from autoscore.card.errors import InputError
from autoscore.card.names import name_key
from autoscore.card.schema import parse
from autoscore.data.columns import Declared
from autoscore.data.files.reading import read_table

_REQUIRED = ["variable", "label", "unit", "known_at", "role", "vital"]
COLUMNS = [*_REQUIRED, "measurement", "lowest_accepted", "highest_accepted"]
_WITHHELD = {
    "identifier": "an identifier",
    "outcome": "another outcome",
    "date": "a date",
    "shifted date": "a date",
    "period": "a period to split by",
    "timing": "when the observations were taken",
    "later": "not known until after triage; have `autoscore cohort` write the stage at which it is known",
}


@dataclass(frozen=True)
class Dictionary:
    """What a dictionary says of its table."""

    declared: dict[str, Declared] = field(default_factory=dict)
    withheld: dict[str, str] = field(default_factory=dict)
    patient: str | None = None
    shifted: tuple[str, ...] = ()
    outcome_label: str = ""


def beside(table: str | PathLike[str], what: str) -> Path:
    """Return the path of a file that goes with a table.

    >>> beside("visits.csv", "flow").name, beside("visits.parquet", "flow").name
    ('visits.flow.csv', 'visits.parquet.flow.csv')
    """
    return Path(table).with_name(f"{Path(table).name.removesuffix('.csv')}.{what}.csv")


def declarations(entries: Iterable[Any]) -> dict[str, Declared]:
    """Return the label, unit, measurement and range of each predictor among a dictionary's rows."""
    return {row.variable: _declared(row) for row in entries if row.role in ("predictor", "later")}


def _declared(row: Any) -> Declared:
    low, high = read_number(row.lowest_accepted), read_number(row.highest_accepted)
    fields = {key: getattr(row, key) or None for key in ("label", "unit", "vital", "measurement")}
    accepted = None if math.isnan(low) or math.isnan(high) else (low, high)
    return parse(Declared, fields | {"accepted": accepted}, f"The dictionary's row for {row.variable!r}")


def described(table: str | PathLike[str], outcome: str = "") -> Dictionary:
    """Read the dictionary beside a table, if it has one. `withheld` columns must not predict `outcome`."""
    if not Path(table).name or not (path := beside(table, "variables")).is_file():
        return Dictionary()
    dictionary = read_table(path, text_columns=COLUMNS)
    if not set(_REQUIRED) <= set(dictionary):
        raise InputError(
            f"{path} is not the dictionary that `autoscore cohort` wrote. Restore it, or move it away."
        )
    rows = list(dictionary.reindex(columns=COLUMNS).astype(object).where(pd.notna, "").itertuples())
    others = [
        (str(row.variable), str(row.role)) for row in rows if name_key(row.variable) != name_key(outcome)
    ]
    return Dictionary(
        declarations(rows),
        {name: _WITHHELD[role] for name, role in others if role in _WITHHELD},
        next((name for name, role in others if role == "patient"), None),
        tuple(name for name, role in others if role == "shifted date"),
        next((str(row.label) for row in rows if name_key(row.variable) == name_key(outcome)), ""),
    )
