"""What validating, recalibrating and monitoring share: a finished card meets a new table."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import YES, cell_text, distinct_cells, level_key, read_number
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.names import find_columns, name_key
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Mask
from autoscore.cohort.dictionary import Described, described
from autoscore.data.columns import Declared
from autoscore.data.dates import read_dates
from autoscore.data.files.reading import read_table
from autoscore.data.mapping import coded_columns, map_columns
from autoscore.data.outcomes import Observed, outcome_in
from autoscore.data.splits import Positions, patient_codes, repeating_patient
from autoscore.data.vitals import MIXED, find_vitals, standard_vitals, vital_signs
from autoscore.study.outputs import StrPath

if TYPE_CHECKING:
    from autoscore.baselines.published import PublishedScore

OTHER_TABLES = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip", ".tsv", ".sav", ".dta")

Day = str | int | datetime.date
# A card, its file or folder, or a published score or its name.
CardSource: TypeAlias = "Scorecard | PublishedScore | StrPath"


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """How to read a new table; `validate` describes each. None has a default, so no caller can forget one."""

    date: str | None
    start: Day | None
    end: Day | None
    day_first: bool | None
    patient: str | None
    event: Any
    follow_up: str | None
    columns: Mapping[str, str]
    units: Mapping[str, str]
    sheet: str | None


@dataclass(frozen=True, eq=False)
class SelectedRows:
    """The selected rows of a table. `description` names the file and the dates."""

    table: pd.DataFrame
    days: NDArray[np.datetime64] | None
    patients: Positions | None
    description: str
    findings: tuple[Finding, ...]

    def take(self, rows: Mask) -> Self:
        if rows.all():
            return self
        days = None if self.days is None else self.days[rows]
        patients = None if self.patients is None else self.patients[rows]
        return replace(self, table=self.table[rows], days=days, patients=patients)


def load_card(card: CardSource) -> "Scorecard | PublishedScore":
    """Load a card's file, or the card in a folder of results, or else the published score of that name."""
    if isinstance(card, Scorecard):
        return card
    if isinstance(card, str | PathLike) and (Path(card).exists() or not re.fullmatch(r"[\w -]+", str(card))):
        return Scorecard.load(_card_file(Path(card)))
    from autoscore.baselines.published import PublishedScore, published

    if isinstance(card, PublishedScore):
        return card
    if not isinstance(card, str | PathLike):
        raise InputError("Give a Scorecard, such as a model's `card_`, or its file, or a published score.")
    try:
        return published(str(card))
    except InputError as error:
        raise InputError(f"There is no file {str(card)!r}. {error}") from None


def _card_file(path: Path) -> Path:
    if (inside := path / "card.json").is_file():
        return inside
    if path.suffix.lower() in (".csv", ".pdf", ".html", ".toml", *OTHER_TABLES):
        raise InputError(
            f"{path} is not a card's file. Give the card.json that `build` wrote, and then the table."
        )
    return path


def read_visits(data: pd.DataFrame | StrPath, card: object, settings: TableSettings) -> SelectedRows:
    """Read a table, and keep the rows from `start` to `end`."""
    date, start, end, patient = settings.date, settings.start, settings.end, settings.patient
    if date is None and (start or end):
        raise InputError("`start` and `end` need the column of dates: name it with `date`.")
    on_card = card.origin.settings.get("patient") if isinstance(card, Scorecard) else None
    coded = coded_columns(card, settings.columns) if isinstance(card, Scorecard) else []
    as_text = [name for name in (patient, on_card, *coded) if isinstance(name, str)]
    table = read_table(data, sheet=settings.sheet, text_columns=as_text)
    if not len(table):
        raise InputError("The table has no rows.")
    dictionary = Described() if isinstance(data, pd.DataFrame) else described(data)
    if date and name_key(date) in map(name_key, dictionary.shifted):
        raise InputError(f"{date!r} is shifted for each patient, so it does not say when visits took place.")
    findings = []
    named = (name for name in (on_card, dictionary.patient) if isinstance(name, str) and name in table)
    if not patient and (patient := next(named, None) or repeating_patient(table)):
        findings.append(
            Finding("patient", patient, f"Visits with the same {patient!r} count as one patient's.")
        )
    patients = patient_codes(_column(table, patient)) if patient else None
    days = None
    if date:
        days = read_dates(_column(table, date), day_first=settings.day_first).to_numpy().astype("M8[D]")
    name = "the table" if isinstance(data, pd.DataFrame) else Path(data).name
    visits = SelectedRows(table, days, patients, name + _range_text(start, end), tuple(findings))
    return _between(visits, days, start, end) if days is not None and (start or end) else visits


def dated(visits: SelectedRows) -> SelectedRows:
    """Leave out the rows without a date, and say so."""
    undated = np.isnat(np.asarray(visits.days))
    if undated.all():
        raise InputError("The column of dates is empty. Check `date`.")
    message = f"{undated.sum():,} row(s) without a date were left out."
    findings = [Finding("undated", "", message, bool(undated.mean() > 0.05))] if undated.any() else []
    return replace(visits.take(~undated), findings=(*visits.findings, *findings))


def _between(
    visits: SelectedRows, days: NDArray[np.datetime64], start: Day | None, end: Day | None
) -> SelectedRows:
    wanted = np.ones(len(days), bool)
    if start:
        wanted &= ~(days < _period(start, "start"))
    if end:
        last = _period(end, "end")
        wanted &= ~(days.astype(last.dtype) > last)
    known = days[~np.isnat(days)]
    if len(known) and not wanted[~np.isnat(days)].any():
        raise InputError(
            f"No row is dated{_range_text(start, end)}: the dates run from {known.min()} to {known.max()}."
        )
    return dated(visits.take(wanted))


def _period(day: Day, setting: str) -> np.datetime64:
    text = str(day)[:10] if isinstance(day, datetime.date) else str(day).strip()
    try:
        if re.fullmatch(r"\d{4}(-\d\d){0,2}", text):
            return np.datetime64(text)
    except ValueError:
        pass
    raise InputError(f"`{setting}` is {text!r}. Give a year, a month or a day: 2024, 2024-03 or 2024-03-31.")


def _range_text(start: Day | None, end: Day | None) -> str:
    if start and str(start) == str(end):
        return f" in {start}"
    return (f" from {start}" if start else "") + (f" to {end}" if end else "")


def _column(table: pd.DataFrame, name: str) -> "pd.Series[Any]":
    return table.iloc[:, find_columns(table.columns, [name])[0]]


def for_card(
    card: "Scorecard | PublishedScore", visits: SelectedRows, settings: TableSettings
) -> tuple[Scorecard, SelectedRows]:
    """Put the table's columns under the card's names and in its units. A published score becomes a card."""
    table, columns, units = visits.table, dict(settings.columns), dict(settings.units)
    if not isinstance(card, Scorecard):
        card, declared = card.card, declared_vitals(columns, units)
        found = {key: vital for key, vital in find_vitals(table, declared).items() if key in card.variables}
        columns = {key: str(vital.column) for key, vital in found.items() if not vital_signs()[key].levels}
        units = {key: found[key].unit for key in columns if found[key].unit not in ("", MIXED)}
        table = table.assign(**standard_vitals(table, declared)[[key for key in found if key not in columns]])
    return card, replace(visits, table=map_columns(table, card, columns=columns, units=units))


def declared_vitals(columns: Mapping[str, str], units: Mapping[str, str]) -> dict[str, Declared]:
    """Read `columns` and `units` for a published score, whose variables are vital signs."""
    if strays := [key for key in (*columns, *units) if key not in vital_signs()]:
        raise InputError(
            f"A published score has no input {listing(strays)}. Use {listing(vital_signs(), 20)}."
        )
    return {columns.get(key, key): Declared(vital=key, unit=units.get(key)) for key in {**columns, **units}}


def read_observed(
    table: pd.DataFrame, stored: Outcome, variable: str, settings: TableSettings, *, has_risks: bool
) -> tuple[Observed, Mask, list[Finding]]:
    """Read the outcome of the rows that have one. `stored` is what the card says it predicts."""
    follow_up, given = settings.follow_up, settings.event
    if follow_up and has_risks and stored.kind != "survival":
        raise InputError(
            f"The card's outcome is {stored.kind}, with no follow-up time. Leave out `follow_up`."
        )
    column = _column(table, variable)
    same = name_key(stored.variable) in ("", name_key(variable))
    events = (
        [] if given is None else [*map(cell_text, given if pd.api.types.is_list_like(given) else [given])]
    )
    outcome = stored.replace(
        variable=variable,
        label=stored.label if same else "",
        events=events or _stored_events(stored, column, same),
        follow_up=follow_up or stored.follow_up,
    )
    observed, known = outcome_in(table, outcome, strict=False)
    findings = []
    if not same and has_risks:
        message = f"The card's risks are of {stored.title!r}; here they are set against {variable!r}."
        findings.append(Finding("other_outcome", variable, message))
    if outcome.events and not events and not outcome.grades:
        message = f"As on the card, {listing(outcome.events)} in {variable!r} counts as the event, and nothing else."
        findings.append(Finding("event", variable, message))
    return observed, known, findings


def with_outcome(
    visits: SelectedRows, stored: Outcome, variable: str, settings: TableSettings, *, has_risks: bool
) -> tuple[SelectedRows, Observed]:
    """Keep the rows whose outcome is known, and say how many were not."""
    observed, known, findings = read_observed(visits.table, stored, variable, settings, has_risks=has_risks)
    if unknown := int((~known).sum()):
        message = f"{unknown:,} of {len(known):,} rows have no known outcome, and are left out."
        findings.append(Finding("unknown_outcome", "", message, concern=unknown > 0.05 * len(known)))
    return replace(visits.take(known), findings=(*visits.findings, *findings)), observed


def _stored_events(stored: Outcome, column: "pd.Series[Any]", same: bool) -> Sequence[str]:
    """Return the card's event values where they can only mean what they did. Otherwise 1 and yes count."""
    keys = [level_key(event) for event in stored.events]
    if all(key in YES for key in keys):
        return ()
    held = set(map(level_key, distinct_cells(column)[1]))
    if not any(np.isfinite(read_number(key)) or key in ("no", "n", "false") for key in keys):
        # One word alone may be a period without events.
        return stored.events if held.intersection(keys) or (same and not held & {*YES}) else ()
    if not same:
        raise InputError(
            f"The card's event is {listing(stored.events)} in {stored.variable!r}, and {column.name!r} may be "
            "coded otherwise. Name each value that counts with `event`."
        )
    return stored.events
