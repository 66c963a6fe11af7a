"""The study file: every setting of a build, so that the build can be repeated."""

import datetime
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
import tomli_w
from pydantic import Field, model_validator

from autoscore.card.errors import InputError, suggestion
from autoscore.card.risk import ActionBand, Outcome
from autoscore.card.schema import Frozen, Name, Text, parse, read_toml
from autoscore.cohort.layout import SHIPPED
from autoscore.data.columns import Declared
from autoscore.data.dates import read_dates
from autoscore.fit.inputs import level_texts, listed
from autoscore.fit.settings import Recipe
from autoscore.study.outputs import StrPath
from autoscore.study.rivals import Rivals

FORMAT_VERSION = 1
_HEADER = "# Repeat this build with: autoscore build study.toml --out FOLDER\n"


class OutcomeSettings(Frozen):
    """What is to be predicted. What is left out is read from the data, where that needs no guess."""

    variable: Text = ""
    label: Text = ""
    kind: Literal["binary", "ordinal", "survival"] | None = None
    events: tuple[Name, ...] = ()
    grades: tuple[Name, ...] = ()
    follow_up: Text = ""
    horizons: tuple[float, ...] = ()
    time_unit: Text = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.variable:
            raise ValueError("name the column to predict, with --outcome or as `variable` under [outcome]")
        if self.horizons and not self.follow_up:
            raise ValueError("horizons need a column of follow-up times: name it with --follow-up")
        asked = {self.kind, "ordinal" if self.grades else None, "survival" if self.follow_up else None}
        if len(asked - {None}) > 1 or ("ordinal" in asked and self.events):
            raise ValueError("give the event (with any follow-up time) or the grades, not both")
        return self

    @property
    def stated(self) -> Outcome:
        """The outcome as far as it is stated."""
        kind = "ordinal" if self.grades else "survival" if self.horizons else "binary"
        return parse(Outcome, dict(self) | {"kind": kind, "horizons": sorted(set(self.horizons))})


class SplitSettings(Frozen):
    """Which rows are held out for testing."""

    test_share: float = Field(default=0.2, gt=0, lt=1)
    test_from: tuple[datetime.date, ...] = Field(default=(), max_length=20)
    n_folds: int = Field(default=5, ge=2, le=20)


class ReportSettings(Frozen):
    """What the report adds to the card's test results."""

    # None runs 200 where the test rows hold too few events, and otherwise none.
    bootstraps: int | None = Field(default=None, ge=0, le=10_000)
    parsimony: int = Field(default=12, ge=0, le=50, description="The most variables on the parsimony plot.")
    subgroups: tuple[Name, ...] | None = None
    other_outcomes: tuple[Name, ...] = ()


class Study(Frozen):
    """The table, what its columns mean, and how the card is made and tested."""

    format_version: Literal[1] = 1
    data: Text = ""
    sheet: Name | None = None
    layout: Text = Field(default="", description="With a layout, `data` is a folder of raw hospital tables.")
    stage: Literal["triage", "ed", "ward"] | None = None
    lstm: bool | None = Field(default=None, description="Compare with the LSTM, which needs a layout.")
    name: Text = ""
    population: Text = ""
    patient: Name | None = None
    date: Name | None = None
    day_first: bool | None = None
    weight: Name | None = None
    ignore: tuple[Name, ...] = ()
    keep: tuple[Name, ...] = ()
    tuned_card: Text = Field(default="", description="A card to test, in place of deriving one.")
    outcome: OutcomeSettings
    split: SplitSettings = SplitSettings()
    card: Recipe = Recipe()
    columns: dict[Name, Declared] = {}
    actions: tuple[ActionBand, ...] = ()
    rivals: Rivals = Rivals()
    report: ReportSettings = ReportSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.split.test_from and not self.date:
            raise ValueError("test periods need a column of dates: name it with --date")
        return self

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
    def of(cls, options: Mapping[str, Any], start: Self | None = None) -> Self:
        """Make a study from `build`'s keywords, or change `start` by them. None leaves a setting as it is.

        A keyword is a key of the study file, whichever table it is in; `_KEYWORDS` has the exceptions.
        """
        places: dict[str, tuple[str, ...]] = {
            name: (name,) for name in cls.model_fields if name not in _TABLES
        }
        for table, model in _TABLES.items():
            places = {name: (table, name) for name in model.model_fields} | places
        places |= _KEYWORDS
        fields = start.model_dump() if start else {"outcome": {}}
        for name, value in options.items():
            if name not in places:
                raise InputError(f"`build` has no setting {name!r}. {suggestion(name, places)}")
            if value is not None:
                *within, key = places[name]
                (fields.setdefault(within[0], {}) if within else fields)[key] = _as_setting(key, value)
        try:
            return parse(cls, fields)
        except InputError as error:
            raise InputError(_by_keyword(str(error), {name: places[name] for name in options})) from None


_TABLES: dict[str, type[Frozen]] = {
    "outcome": OutcomeSettings,
    "split": SplitSettings,
    "card": Recipe,
    "rivals": Rivals,
    "report": ReportSettings,
}
_KEYWORDS: dict[str, tuple[str, ...]] = {
    "outcome": ("outcome", "variable"),
    "outcome_label": ("outcome", "label"),
    "event": ("outcome", "events"),
    "comparators": ("rivals", "columns"),
}
_TEXT_LISTS = ("events", "grades", "ignore", "keep", "require", "exclude", "subgroups", "models", "test_from")


def _as_setting(key: str, value: Any) -> Any:
    """Take one value where a list is due, a number for the text of a level, and a date in any spelling."""
    if key not in _TEXT_LISTS:
        return value
    if key == "test_from":
        return list(read_dates(pd.Series(listed(value), dtype=object, name="--test-from")).dt.date)
    return level_texts(value)


def _by_keyword(message: str, places: Mapping[str, tuple[str, ...]]) -> str:
    """Name a faulty setting as the user gave it, and not by its place in a study file."""
    for name, place in places.items():
        message = re.sub(rf"(^|; ){re.escape('.'.join(place))}[.\d]*:", rf"\g<1>{name}:", message)
    return re.sub(r"^(outcome|card|split|rivals|report): ", "", message)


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
