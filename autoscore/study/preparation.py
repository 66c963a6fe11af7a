"""From a study's table to development rows that are checked and ready to fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Floats, read_numbers
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.names import find_columns
from autoscore.cohort.dictionary import Described, described
from autoscore.data.check.check import DataCheck, check_columns
from autoscore.data.columns import Column, Declared
from autoscore.data.dataset import read_weights
from autoscore.data.dates import read_dates
from autoscore.data.files.reading import read_table
from autoscore.data.outcomes import Observed, outcome_in
from autoscore.data.splits import Positions, Split, patient_codes, repeating_patient, split_rows
from autoscore.study.sert.stages import PERIOD, StageTable
from autoscore.study.settings import Study


@dataclass(frozen=True, eq=False)
class Prepared:
    """A study's rows with a known outcome. `columns` and `check` cover the development rows alone.

    `study` has names spelled as in the table, and what was found out (the patient, the comparators) filled in.
    `available` holds the columns that are known when the score is taken. For raw hospital tables, `stage` is
    their table, in which the index of `table` gives positions.
    """

    study: Study
    table: pd.DataFrame
    available: list[str]
    declared: dict[str, Declared]
    observed: Observed
    patients: Positions | None
    dates: NDArray[np.datetime64] | None
    weights: Floats | None
    split: Split
    check: DataCheck
    columns: tuple[Column, ...]
    findings: tuple[Finding, ...]
    stage: StageTable | None = None

    @property
    def development(self) -> Observed:
        return self.observed.take(self.split.development)

    @property
    def fit_options(self) -> dict[str, Any]:
        """The development rows' `weights` and `patients`, as every fit takes them."""
        named = {"weights": self.weights, "patients": self.patients}
        return {name: None if each is None else each[self.split.development] for name, each in named.items()}


def prepare(study: Study, source: pd.DataFrame | StageTable | None = None) -> Prepared:
    """Read the study's table, unless it is given, split it, and check the development rows."""
    table, dictionary, stage = _read(study, source)
    study = _spelled_as(table, study, dictionary)
    study = study.replace(
        outcome=study.outcome.replace(label=study.outcome.label or dictionary.outcome_label)
    )
    observed, known = outcome_in(table, study.outcome.stated, kind=study.outcome.kind)
    weights = read_weights(read_numbers(table[study.weight]), len(table))[known] if study.weight else None
    dates = read_dates(table[study.date], day_first=study.day_first).to_numpy()[known] if study.date else None
    findings = list(stage.findings) if stage else []
    if unknown := int((~known).sum()):
        message = f"{unknown:,} of {len(known):,} rows have no known outcome, and are left out."
        findings.append(Finding("unknown_outcome", "", message, concern=unknown > 0.05 * len(known)))
        table = table[known]
    if not study.patient and (patient := dictionary.patient or repeating_patient(table)) in table:
        study = study.replace(patient=patient)
        message = f"{patient!r} is taken to identify patients, so that none is both fitted and tested."
        findings.append(Finding("patient", str(patient), message))
    patients = patient_codes(table[study.patient]) if study.patient else None
    held = study.split.model_dump(include={"test_from", "test_share"})
    split = split_rows(observed, patients=patients, dates=dates, seed=study.card.seed, **held)

    forced = (*study.keep, *study.card.named)
    used = (*forced, study.outcome.variable, study.date)
    withheld = {name: why for name, why in dictionary.withheld.items() if name in table and name not in used}
    available = _available(table, study, withheld)
    declared = {
        name: each for name, each in (dictionary.declared | study.columns).items() if name in available
    }
    development = table[available].iloc[split.development]
    check = check_columns(development, observed.take(split.development), declared=declared, keep=forced)
    study, columns = _set_comparators_apart(study, check, forced)
    findings += [*check.findings, *_set_apart_findings(check, columns, withheld)]
    study = study.replace(outcome=dict(observed.outcome))
    return Prepared(
        study,
        table,
        available,
        declared,
        observed,
        patients,
        None if stage and study.date == PERIOD else dates,  # A period orders visits, but counts no days.
        weights,
        split,
        check,
        columns,
        (*findings,),
        stage,
    )


def _read(
    study: Study, source: pd.DataFrame | StageTable | None
) -> tuple[pd.DataFrame, Described, StageTable | None]:
    if source is None and not study.data:
        raise InputError("The study names no table. Give one with --data, or as `data` in the study file.")
    if source is None and study.layout:
        source = StageTable.read(study)
    if isinstance(source, StageTable):
        return source.table, source.dictionary, source
    if study.layout or study.stage or study.lstm:
        raise InputError(
            "`stage` and `lstm` need a `layout`, which needs a folder of raw tables as the data."
        )
    texts = [study.patient] if study.patient else []  # As numbers, patients 1.1 and 1.10 would be one.
    table = read_table(study.data if source is None else source, sheet=study.sheet, text_columns=texts)
    if not len(table):
        raise InputError(f"{study.data or 'The table'} has no rows below its headings. Check the export.")
    table = table.rename(columns=str)
    return table, described(study.data, study.outcome.variable) if study.data else Described(), None


def _spelled_as(table: pd.DataFrame, study: Study, dictionary: Described) -> Study:
    """Spell the study's column names as the table does. A name that the table lacks is refused."""
    headers = list(table.columns)

    def spell(names: Any) -> Any:
        if isinstance(names, tuple):
            return tuple(map(spell, names))
        if isinstance(names, dict):
            return {spell(name): value for name, value in names.items()}
        return names and headers[find_columns(headers, [names], study.data or "The table")[0]]

    def spelled(record: Any, *keys: str) -> dict[str, Any]:
        return dict(record) | {key: spell(getattr(record, key)) for key in keys}

    study = study.replace(
        **spelled(study, "patient", "date", "weight", "ignore", "keep", "columns")
        | {
            "outcome": spelled(study.outcome, "variable", "follow_up"),
            "card": study.card.matched(headers),
            "rivals": spelled(study.rivals, "columns"),
            "report": spelled(study.report, "subgroups", "other_outcomes"),
        }
    )
    if study.date in dictionary.shifted:
        raise InputError(
            f"{study.date!r} is shifted for each patient, so it cannot split them. Leave out --date."
        )
    return study


def _available(table: pd.DataFrame, study: Study, withheld: dict[str, str]) -> list[str]:
    outcome = study.outcome
    parts = (outcome.variable, outcome.follow_up, study.patient, study.date, study.weight)
    apart = {*parts, *study.ignore, *study.report.other_outcomes, *withheld}
    if both := [name for name in (*study.keep, *study.card.named) if name in apart]:
        raise InputError(
            f"{listing(both)} is asked for as a predictor, but is ignored, or is an outcome, the patient, "
            "the date or the weight. Give it one part."
        )
    return [name for name in table.columns if name not in apart]


def _set_comparators_apart(
    study: Study, check: DataCheck, forced: tuple[str, ...]
) -> tuple[Study, tuple[Column, ...]]:
    """A triage class or an existing score is what the card is compared with, not what it is made of."""
    comparators = {**check.comparators, **study.rivals.columns}
    columns = tuple(each for each in check.columns if each.name in forced or each.name not in comparators)
    if not columns:
        reasons = [f"{name!r}: {why}" for name, why in check.left_out.items()][:5]
        reasons += [f"{name!r}: it is a comparator" for name in comparators]
        raise InputError(f"No column can be a predictor ({'; '.join(reasons)}). Force one in with --keep.")
    return study.replace(rivals=study.rivals.replace(columns=comparators)), columns


def _set_apart_findings(
    check: DataCheck, columns: tuple[Column, ...], withheld: dict[str, str]
) -> list[Finding]:
    used = {column.name for column in columns}
    reasons = {each.name: "a score to compare with" for each in check.columns if each.name not in used}
    return [
        Finding("set_apart", name, f"{name!r} is no predictor: it is {why}.")
        for name, why in (reasons | withheld).items()
    ]
