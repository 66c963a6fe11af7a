"""The study file: every setting of a build, so that the build can be repeated."""

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
import tomli_w
from pydantic import ValidationError, model_validator

from autoscore.card.errors import InputError, invalid_fields, listing, suggestion
from autoscore.card.risk import ActionBand, Outcome
from autoscore.card.schema import Frozen, Name, Text, parse, read_toml
from autoscore.cohort.layout import SHIPPED
from autoscore.data.columns import Declared
from autoscore.data.dataset import listed
from autoscore.data.dates import read_dates
from autoscore.data.outcomes import Kind
from autoscore.fit.settings import NAMES_COLUMNS, CardSettings, Keyword, Settings, setting
from autoscore.study.outputs import StrPath
from autoscore.study.rivals import Rivals

FORMAT_VERSION = 1
_HEADER = "# Repeat this build with: autoscore build study.toml --out FOLDER\n"

ColumnName = Annotated[Name | None, NAMES_COLUMNS]
ColumnNames = Annotated[tuple[Name, ...], NAMES_COLUMNS]


class OutcomeSettings(Settings):
    """What is to be predicted. What is left out is read from the data, where that needs no guess."""

    variable: Annotated[Text, NAMES_COLUMNS, Keyword("outcome")] = setting("", "The column to predict.")
    label: Annotated[Text, Keyword("outcome_label")] = setting("", "The outcome's name on the card.")
    kind: Kind | None = setting(None, "The kind of outcome, where the other settings do not show it.")
    events: Annotated[tuple[Name, ...], Keyword("event")] = setting(
        (), "The values that count as the event. Not needed for 1, true or yes."
    )
    competing: tuple[Name, ...] = setting((), "For time to event, the values that rule the event out.")
    grades: tuple[Name, ...] = setting((), "For a graded outcome, the grades from the best to the worst.")
    follow_up: Annotated[Text, NAMES_COLUMNS] = setting(
        "", "For time to event, the column of follow-up times."
    )
    horizons: tuple[float, ...] = setting((), "The times at which to give the risk.")
    time_unit: Text = setting("", "The unit of the follow-up times, such as days.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.competing and not self.follow_up:
            raise ValueError("`competing` needs a column of follow-up times: name it with `follow_up`")
        if self.horizons and not self.follow_up:
            raise ValueError("horizons need a column of follow-up times: name it with `follow_up`")
        asked = {self.kind, "ordinal" if self.grades else None, "survival" if self.follow_up else None}
        if len(asked - {None}) > 1 or ("ordinal" in asked and self.events):
            raise ValueError("give the event (with any follow-up time) or the grades, not both")
        return self

    @property
    def stated(self) -> Outcome:
        """The outcome as far as it is stated."""
        kind = "ordinal" if self.grades else "survival" if self.horizons else "binary"
        return parse(Outcome, dict(self) | {"kind": kind, "horizons": sorted(set(self.horizons))})

    def completed(self, outcome: Outcome) -> Self:
        """Return the settings with all that reading the outcome found out."""
        return self.replace(**{key: getattr(outcome, key) for key in type(self).model_fields})


class SplitSettings(Settings):
    """Which rows are held out for testing."""

    test_share: float = setting(0.2, "The share of the patients to hold out.", gt=0, lt=1)
    test_from: tuple[datetime.date, ...] = setting((), "The first day of each test period.", max_length=20)
    n_folds: int = setting(5, "The folds of cross-validation within the development rows.", ge=2, le=20)

    @classmethod
    def from_python(cls, name: str, value: Any) -> Any:
        """Also take a date in any spelling."""
        if name != "test_from":
            return super().from_python(name, value)
        try:
            return list(read_dates(pd.Series(listed(value), dtype=object)).dt.date)
        except InputError:
            raise InputError(
                f"`test_from` is {listing(listed(value))}. Write each day as year-month-day (2024-03-31)."
            ) from None


class ReportSettings(Settings):
    """What the report adds to the card's test results."""

    bootstraps: int | None = setting(
        None, "How often to repeat the derivation; if unset, 200 where test events are few.", ge=0, le=10_000
    )
    parsimony: int = setting(12, "The most variables on the parsimony plot; 0 for no plot.", ge=0, le=50)
    subgroups: Annotated[tuple[Name, ...] | None, NAMES_COLUMNS] = setting(
        None, "Columns to compare groups by, in place of age, sex, race, payer and site."
    )
    other_outcomes: ColumnNames = setting((), "Other yes/no outcomes to test the card against.")


class Study(Settings):
    """The table, what its columns mean, and how the card is made and tested."""

    format_version: Literal[1] = 1
    data: Text = setting("", "The table's file.")
    sheet: Name | None = setting(None, "The sheet of a workbook.")
    encoding: Name | None = setting(None, "The encoding of a text file, such as cp1250, if it is misjudged.")
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark, which settles 1,234 and 1.234.")
    layout: Text = setting("", "With a layout, `data` is a folder of raw hospital tables.")
    stage: Literal["triage", "ed", "ward"] | None = setting(None, "With a layout, when patients are scored.")
    lstm: bool | None = setting(None, "Compare with the LSTM, which needs a layout.")
    name: Text = setting("", "The card's title.")
    population: Text = setting("", "Who the card is for.")
    patient: ColumnName = setting(None, "The column that identifies patients.")
    date: ColumnName = setting(None, "A column of dates; the latest rows are then the test rows.")
    day_first: bool | None = setting(None, "How to read dates such as 01/02/2024.")
    weight: ColumnName = setting(None, "A column of sample weights, for fitting.")
    ignore: ColumnNames = setting((), "Columns to leave out of everything, such as those known only later.")
    keep: ColumnNames = setting((), "Columns to consider although they would be held out.")
    tuned_card: Text = setting("", "The file of a card to test, in place of deriving one.")
    outcome: OutcomeSettings = OutcomeSettings()
    split: SplitSettings = SplitSettings()
    card: CardSettings = CardSettings()
    columns: Annotated[dict[Name, Declared], NAMES_COLUMNS] = setting({}, "What you know of each column.")
    actions: tuple[ActionBand, ...] = setting((), "The card's bands of totals, and what to do in each.")
    rivals: Rivals = Rivals()
    report: ReportSettings = ReportSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.split.test_from and not self.date:
            raise ValueError("test periods need a column of dates: name it with `date`")
        return self

    def matched(self, headers: Iterable[Any], source: str = "The table") -> Self:
        """Spell each column as the table does. The patient "none" says that no patient returns."""
        return super().matched([*headers, *["none"] * (self.patient == "none")], source)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a study file. The files that it names are found from its own folder."""
        fields = read_toml(path)
        version = fields.get("format_version", FORMAT_VERSION)
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{path} has study format {version}, newer than this release reads. Upgrade autoscore."
            )
        study = parse(cls, fields, path)
        folder = Path(path).resolve().parent
        return study.replace(**{key: os.path.normpath(folder / path) for key, path in study._files.items()})

    def to_toml(self, folder: StrPath) -> str:
        """Return the text of a study file that will lie in `folder`."""
        fields = _written(self) | {key: _relative(path, folder) for key, path in self._files.items()}
        return _HEADER + tomli_w.dumps(fields)

    @property
    def _files(self) -> dict[str, str]:
        """The settings that are paths. A shipped layout is named, not found."""
        keys = ("data", "tuned_card", *(() if self.layout in SHIPPED else ("layout",)))
        return {key: path for key in keys if (path := getattr(self, key))}

    @classmethod
    def of(cls, keywords: Mapping[str, Any], start: Self | None = None) -> Self:
        """Make a study from `build`'s keywords, or change `start` by them. None leaves a setting as it is."""
        fields = start.model_dump() if start else {}
        given = {}
        for name, value in keywords.items():
            if name not in _PLACES:
                raise InputError(f"There is no setting {name!r}. {suggestion(name, _PLACES)}", [name])
            if value is not None:
                *within, key = _PLACES[name]
                table, group = (
                    (fields.setdefault(within[0], {}), _TABLES[within[0]]) if within else (fields, cls)
                )
                table[key] = group.from_python(key, value)
                given[name] = _PLACES[name]

        def keyword_at(place: Sequence[str]) -> str | None:
            return next((name for name, own in given.items() if tuple(place[: len(own)]) == own), None)

        try:
            study = cls.model_validate(fields)
        except ValidationError as error:
            raise invalid_fields(error, keyword_at=keyword_at) from None
        if not study.outcome.variable:
            raise InputError("Name the column to predict with `outcome`, or as `variable` under [outcome].")
        return study


_TABLES: dict[str, type[Settings]] = {
    name: field.annotation
    for name, field in Study.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Settings)
}


def _keywords() -> dict[str, tuple[str, ...]]:
    """Return the place in a study file of each keyword of `build`."""
    places: dict[str, tuple[str, ...]] = {
        key: (key,) for key in Study.model_fields if key not in (*_TABLES, "format_version")
    }
    for table, group in _TABLES.items():
        for key, field in group.model_fields.items():
            keyword = next((each.name for each in field.metadata if isinstance(each, Keyword)), key)
            places[keyword] = (table, key)
    return places


KEYWORDS = _keywords()
# A setting with a keyword of its own also answers to its key.
_PLACES = {place[-1]: place for place in KEYWORDS.values()} | KEYWORDS


def _written(record: Frozen) -> dict[str, Any]:
    """Keep the defaults, which a later release may change, but not the settings that are simply unused."""
    fields = record.model_dump(exclude_none=True)
    return {
        key: _written(value) if isinstance(value, Frozen) else fields[key]
        for key, value in record
        if value is not None
        and (value not in ("", (), {}) or value != type(record).model_fields[key].default)
    }


def _relative(path: str, folder: StrPath) -> str:
    """Name a file from `folder`, so that the two can move together."""
    with suppress(ValueError):  # Windows has no path from one drive to another.
        return Path(os.path.relpath(Path(path).resolve(), Path(folder).resolve())).as_posix()
    return str(Path(path).resolve())
