"""The layout file: what a hospital calls its tables, columns, values and units. It is data, never SQL."""

from collections.abc import Iterable
from datetime import date
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from autoscore.card.cells import cell_text, level_keys
from autoscore.card.errors import InputError, listing
from autoscore.card.schema import Frozen, Name, Text, parse, read_toml

SHIPPED = ("mimic-iv-ed", "simulated")

# A name that becomes part of a column's name in the result.
Key = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,59}$")]
Hours = Annotated[float, Field(ge=0, le=10_000)]
Horizon = Annotated[int, Field(gt=0, le=10_000)]


def _overlap(lists: Iterable[tuple[str, ...]]) -> bool:
    """Say whether one value is in two of the lists."""
    keys = [key for values in lists for key in {level_keys([value])[0] for value in values}]
    return len(set(keys)) < len(keys)


def _as_texts(values: Any) -> Any:
    """Let `admitted = 1` and `admitted = "1"` stand for `admitted = ["1"]`."""
    each = values if isinstance(values, list | tuple) else [values]
    return [cell_text(value) if isinstance(value, str | int | float) else value for value in each]


Values = Annotated[tuple[Name, ...], BeforeValidator(_as_texts), Field(max_length=5000)]


class Table(Frozen):
    """A file in the hospital's folder. Without an ending, any kind that can be read is looked for."""

    file: Name


class LinkedFile(Table):
    """Rows that belong to a visit, a patient or an admission, tried in that order."""

    visit: Name | None = None
    patient: Name | None = None
    admission: Name | None = None

    @model_validator(mode="after")
    def _is_linked(self) -> Self:
        if not (self.visit or self.patient or self.admission):
            raise ValueError("name the column that links these rows: `visit`, `patient` or `admission`")
        return self


class PatientDetails(Table):
    """What may be said of the patient at triage, in whichever table holds it."""

    birth_date: Name | None = None
    age: Name | None = None
    sex: Name | None = None
    ethnicity: Name | None = None
    arrival_mode: Name | None = None
    complaint: Name | None = None
    triage_level: Name | None = None
    period: Name | None = None
    other: dict[Key, Name] = {}


class VisitFile(PatientDetails):
    visit: Name
    patient: Name
    admission: Name | None = None
    arrival: Name | None = None
    triage: Name | None = None
    seen: Name | None = None
    decision: Name | None = None
    departure: Name | None = None
    disposition: Name | None = None
    admitted: Values = ()
    discharged: Values = ()
    transferred: Values = ()
    died: Values = ()
    left: Values = ()

    @property
    def dispositions(self) -> dict[str, tuple[str, ...]]:
        return {
            kind: getattr(self, kind) for kind in ("admitted", "discharged", "transferred", "died", "left")
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        listed = any(self.dispositions.values())
        if (self.disposition or listed) and not (self.disposition and self.admitted and self.discharged):
            raise ValueError("`disposition` goes with the values that mean `admitted` and `discharged`")
        if _overlap(self.dispositions.values()):
            raise ValueError("a disposition is listed under two meanings")
        return self


class TriageFile(PatientDetails):
    visit: Name


class PatientFile(PatientDetails):
    patient: Name
    age_year: Name | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.age) != bool(self.age_year):
            raise ValueError("a patient's `age` goes with `age_year`, the year in which they were that age")
        return self


class AdmissionFile(Table):
    admission: Name
    patient: Name
    visit: Name | None = None
    start: Name
    end: Name
    death: Name | None = None
    status: Name | None = None
    died: Values = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.death and not self.status:
            raise ValueError("a time of `death` goes with `status` and `died`")
        if bool(self.status) != bool(self.died):
            raise ValueError("`status` goes with `died`, the values that mean a death in hospital")
        return self


class DeathFile(Table):
    patient: Name
    time: Name


class MoveFile(LinkedFile):
    time: Name
    ward: Name | None = None
    icu: Values = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.ward) != bool(self.icu):
            raise ValueError(
                "`ward` goes with `icu`, the wards that count; leave out both for a table of ICU stays"
            )
        return self


class MeasureSource(Frozen):
    """Where a measurement is: the name of its column or, in a long table, its names in the `name` column."""

    name: Annotated[Values, Field(min_length=1)]
    unit: Text = ""
    label: Text = ""
    accepted: tuple[float, float] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return given if isinstance(given, dict | MeasureSource) else {"name": given}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.accepted and self.accepted[0] >= self.accepted[1]:
            raise ValueError("`accepted` gives the lowest value, then the highest")
        return self


class MeasurementFile(LinkedFile):
    time: Name | None = None
    at_triage: bool = False
    available: Name | None = None
    name: Name | None = None
    value: Name | None = None
    unit: Name | None = None
    measures: Annotated[dict[Key, MeasureSource], Field(min_length=1, max_length=200)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.time) == self.at_triage or (self.at_triage and not self.visit):
            raise ValueError("give `time`, or else `at_triage = true` and `visit` for values taken at triage")
        if bool(self.name) != bool(self.value) or (self.unit and not self.name):
            raise ValueError("a long table needs both `name` and `value`; a wide one has neither, nor `unit`")
        if not self.name and any(len(measure.name) > 1 for measure in self.measures.values()):
            raise ValueError("in a wide table each measure is one column")
        if self.name and _overlap(each.name for each in self.measures.values()):
            raise ValueError("a name is listed under two measures")
        return self


class TreatmentFile(LinkedFile):
    """Things given or done. Each kind lists words, any of which is looked for in the `name` column."""

    time: Name
    name: Name
    kinds: Annotated[dict[Key, Values], Field(min_length=1, max_length=60)]


class EventFile(TreatmentFile):
    """Things that happened. Each kind lists whole values of the `name` column."""

    hours_early: Hours = 0


class DiagnosisFile(LinkedFile):
    code: Name
    icd: Literal[9, 10] | None = None
    version: Name | None = None
    time: Name | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.icd) == bool(self.version):
            raise ValueError("give `icd` (9 or 10), or else `version`, the column that says which")
        if not (self.visit or self.admission or self.time):
            raise ValueError("diagnoses linked only by patient need the `time` at which each was recorded")
        return self


class ObservationRules(Frozen):
    events: Annotated[tuple[Key, ...], Field(min_length=1, max_length=10)] = ("icu", "inpatient_death")
    hours: Annotated[tuple[Horizon, ...], Field(min_length=1)] = (6, 12, 24, 36)
    carry_hours: Hours = 0
    most_missing: Annotated[int, Field(ge=0, le=100)] = 2


class Layout(Frozen):
    """One hospital's extract."""

    name: Text = ""
    times: Literal["dates", "shifted dates", "hours"] = "dates"
    day_first: bool | None = None
    encoding: Name | None = None
    decimal: Literal[".", ","] | None = None
    follow_up_ends: date | None = None
    follow_up_days: Annotated[int, Field(ge=0, le=40_000)] | None = None
    minimum_age: Annotated[int, Field(ge=0, le=120)] = 18
    triage_minutes: Annotated[int, Field(ge=0, le=1440)] = 0
    outcomes: tuple[Key, ...] = ()
    keywords: Annotated[dict[Key, Values], Field(max_length=60)] | None = None
    visits: VisitFile
    triage: TriageFile | None = None
    patients: PatientFile | None = None
    admissions: AdmissionFile | None = None
    moves: MoveFile | None = None
    deaths: DeathFile | None = None
    measurements: tuple[MeasurementFile, ...] = ()
    treatments: tuple[TreatmentFile, ...] = ()
    events: tuple[EventFile, ...] = ()
    diagnoses: tuple[DiagnosisFile, ...] = ()
    observations: ObservationRules = ObservationRules()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.times != "hours" and not self.visits.arrival:
            raise ValueError('visits need an `arrival`, unless `times = "hours"` counts from it')
        if self.times != "dates" and self.follow_up_ends:
            raise ValueError(f"`follow_up_ends` means nothing with {self.times}; use `follow_up_days`")
        if self.admissions and not (self.visits.admission or self.admissions.visit):
            raise ValueError("link visits to admissions with `visits.admission` or `admissions.visit`")
        return self


def column_of(table: Table | None, field: str) -> str | None:
    """Return the column that a layout gives for a field, if it has the table at all."""
    return getattr(table, field, None)


def shipped_layout(name: str) -> Path:
    return Path(str(files("autoscore.scores") / "layouts" / f"{name}.toml"))


def load_layout(layout: str | PathLike[str]) -> Layout:
    """Read a layout file, or one of the `SHIPPED` layouts by name."""
    path = shipped_layout(str(layout)) if str(layout) in SHIPPED else Path(layout)
    if not path.suffix and not path.is_file():
        raise InputError(
            f"There is no layout {str(layout)!r}. Give a .toml file, or one of {listing(SHIPPED)}."
        )
    return parse(Layout, read_toml(path), layout)
