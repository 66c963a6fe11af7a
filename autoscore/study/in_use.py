"""What validating, recalibrating and monitoring share: a finished card meets a new table."""

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import YES, distinct_cells, level_key, read_number
from autoscore.card.conditions import variables_of
from autoscore.card.description import Description, describe
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.names import name_key
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.cohort.dictionary import Dictionary, described
from autoscore.data.columns import Declared
from autoscore.data.dataset import Dataset, VisitTable, column_in, level_texts, read_visits
from autoscore.data.endpoints import may_be_backwards
from autoscore.data.files.reading import read_table
from autoscore.data.mapping import coded_columns, map_columns
from autoscore.data.vitals import vital_signs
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
    encoding: str | None
    decimal: str | None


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


def select_visits(data: pd.DataFrame | StrPath, card: object, settings: TableSettings) -> VisitTable:
    """Read a table, and keep the rows from `start` to `end`."""
    date = settings.date
    if date is None and (settings.start or settings.end):
        raise InputError("`start` and `end` need the column of dates: name it with `date`.")
    on_card = card.origin.settings.get("patient") if isinstance(card, Scorecard) else None
    coded = coded_columns(card, settings.columns) if isinstance(card, Scorecard) else []
    as_text = [name for name in (settings.patient, on_card, *coded) if isinstance(name, str)]
    table = read_table(
        data, sheet=settings.sheet, encoding=settings.encoding, decimal=settings.decimal, text_columns=as_text
    )
    if not len(table):
        raise InputError("The table has no rows.")
    dictionary = described(data) if isinstance(data, str | PathLike) else Dictionary()
    if date and name_key(date) in map(name_key, dictionary.shifted):
        raise InputError(f"{date!r} is shifted for each patient, so it does not say when visits took place.")
    visits = read_visits(
        table,
        patients=settings.patient or None,
        dates=date or None,
        day_first=settings.day_first,
        usual_patient=(on_card, dictionary.patient),
    )
    return _between(dated(visits), settings.start, settings.end) if settings.start or settings.end else visits


def source_text(data: pd.DataFrame | StrPath, settings: TableSettings) -> str:
    """Name the file and the dates that were asked for."""
    name = Path(data).name if isinstance(data, str | PathLike) else "the table"
    return name + _range_text(settings.start, settings.end)


def days_of(visits: VisitTable) -> NDArray[np.datetime64]:
    return np.asarray(visits.dates).astype("M8[D]")


def dated(visits: VisitTable) -> VisitTable:
    """Leave out the rows without a date, and say so."""
    undated = np.isnat(days_of(visits))
    if undated.all():
        raise InputError("The column of dates is empty. Check `date`.")
    if not undated.any():
        return visits
    message = f"{undated.sum():,} row(s) without a date were left out."
    return visits.take(~undated).noting(Finding("undated", "", message, bool(undated.mean() > 0.05)))


def _between(visits: VisitTable, start: Day | None, end: Day | None) -> VisitTable:
    days = days_of(visits)
    wanted = np.ones(len(days), bool)
    if start:
        wanted &= days >= _period(start, "start")
    if end:
        last = _period(end, "end")
        wanted &= days.astype(last.dtype) <= last
    if not wanted.any():
        raise InputError(
            f"No row is dated{_range_text(start, end)}: the dates run from {days.min()} to {days.max()}."
        )
    return visits.take(wanted)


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


def for_card(
    card: "Scorecard | PublishedScore", visits: VisitTable, settings: TableSettings
) -> tuple[Scorecard, VisitTable]:
    """Put the table's columns under the card's names and in its units, and keep the patients that it is for."""
    table, columns, units = visits.table, settings.columns, settings.units
    if not isinstance(card, Scorecard):
        standard = card.standard_table(table, declared_vitals(columns, units))
        found = {
            str(key): cells.array
            for key, cells in standard.items()
            if key in card.variables or key in table or cells.notna().any()
        }
        table = describe(table.assign(**found), dict.fromkeys(found, Description()))
        card, columns, units = card.card, {}, {}
    visits = replace(visits, table=map_columns(table, card, columns=columns, units=units))
    return card, _within_scope(card, visits).noting(*absent_inputs(card, visits.table))


def _within_scope(card: Scorecard, visits: VisitTable) -> VisitTable:
    if card.scope is None or not (outside := card.tally(visits.table).outside).any():
        return visits
    if outside.all():
        raise InputError(f"The card applies to none of these patients. It is for: {card.scope.words}.")
    message = (
        f"{outside.sum():,} of {len(outside):,} rows are left out, as the card is for: {card.scope.words}."
    )
    return visits.take(~outside).noting(Finding("out_of_scope", "", message))


def absent_inputs(card: Scorecard, table: pd.DataFrame) -> Iterator[Finding]:
    """Say what follows from each optional column that the table lacks."""
    scoring, in_signs = {name for item in card.items for name in item.inputs}, variables_of(card.danger_signs)
    for name in card.all_inputs:
        if name in table:
            continue
        if name in scoring:
            consequence = "the card did without it"
        elif name in in_signs:
            consequence = "the danger signs that read it were not checked"
        else:
            consequence = "no row was left out on account of it"
        message = (
            f"The table has no column {name!r}, so {consequence}. If it has another name, give `columns` "
            f"{name}=COLUMN."
        )
        yield Finding("absent_input", name, message, concern=name not in scoring)


def declared_vitals(columns: Mapping[str, str], units: Mapping[str, str]) -> dict[str, Declared]:
    """Read `columns` and `units` for a published score, whose variables are vital signs."""
    if strays := [key for key in (*columns, *units) if key not in vital_signs()]:
        raise InputError(
            f"A published score has no input {listing(strays)}. Use {listing(vital_signs(), 20)}."
        )
    return {columns.get(key, key): Declared(vital=key, unit=units.get(key)) for key in {**columns, **units}}


def with_outcome(
    visits: VisitTable, stored: Outcome, variable: str, settings: TableSettings, *, has_risks: bool
) -> Dataset:
    """Keep the rows whose outcome is known. `stored` is what the card says it predicts."""
    if settings.follow_up and has_risks and not stored.horizons:
        raise InputError(
            f"The card's outcome is {stored.kind}, with no follow-up time. Leave out `follow_up`."
        )
    column = column_in(visits.table, variable, "outcome")
    same = name_key(stored.variable) in ("", name_key(variable))
    events = level_texts(settings.event)
    outcome = stored.replace(
        variable=variable,
        label=stored.label if same else "",
        events=events or _stored_events(stored, column, same),
        follow_up=settings.follow_up or stored.follow_up,
    )
    if not same and has_risks:
        message = f"The card's risks are of {stored.title!r}; here they are set against {variable!r}."
        visits = visits.noting(Finding("other_outcome", variable, message))
    if outcome.events and not events and not outcome.grades:
        message = f"As on the card, {listing(outcome.events)} in {variable!r} counts as the event, and nothing else."
        visits = visits.noting(Finding("event", variable, message))
    return visits.with_outcome(outcome=outcome, strict=False)


def _stored_events(stored: Outcome, column: "pd.Series[Any]", same: bool) -> Sequence[str]:
    """Return the card's event values where they can only mean what they did. Otherwise 1 and yes count."""
    keys = [level_key(event) for event in stored.events]
    if all(key in YES for key in keys):
        return stored.events if same and may_be_backwards(stored.variable) else ()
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
