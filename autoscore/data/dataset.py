"""The one way from a table, or from X and y, to checked rows.

`read_visits` finds the patients, dates and weights, `with_outcome` reads what happened, and `checked` reads
the predictors. Deriving a card takes all three steps; judging one takes the first two.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from autoscore.card import tables
from autoscore.card.cells import Floats, Mask, cell_text, read_numbers
from autoscore.card.description import describe, description_of
from autoscore.card.errors import Finding, FindingKind, InputError, listing
from autoscore.card.names import find_columns
from autoscore.card.risk import Outcome
from autoscore.card.schema import parse
from autoscore.data.check.check import DataCheck, check_columns
from autoscore.data.check.repeats import (
    NO_PATIENT,
    Patients,
    find_patients,
    joined_by_record,
    patients_in,
    same_patient,
)
from autoscore.data.columns import Column, Declared, Rows
from autoscore.data.dates import read_dates
from autoscore.data.endpoints import other_values
from autoscore.data.outcomes import Kind, Observed, check_direction, outcome_in, read_outcome
from autoscore.data.splits import Positions, design_effect, patient_codes

Declarations = Mapping[str, Declared | Mapping[str, Any]]
# Per column: "higher" or "lower", whichever is the sicker, or its levels from the least sick.
Comparators = Mapping[str, str | tuple[str, ...]]

# Losing a larger share of the rows for want of an outcome is a concern.
_TOLERABLE_LOSS = 0.05


@dataclass(frozen=True, eq=False, kw_only=True)
class VisitTable:
    """A row per visit, with its weight, its patient's number and its date where those are known.

    `positions` are the rows' places in the table that was first given. `reserved` names the columns that
    hold the outcome, the patient, the date or the weight, and so can be no predictors.
    """

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    positions: Positions = field(default_factory=lambda: np.arange(0))
    weights: Floats | None = None
    patients: Positions | None = None
    dates: NDArray[np.datetime64] | None = None
    patient_column: str | None = None
    reserved: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Rows) -> Self:
        """Return some of the rows, given by position or by a mask."""
        if rows.dtype == bool and rows.all():
            return self
        has_table = len(self.positions) > 0
        return replace(
            self,
            table=self.table.iloc[rows] if has_table else self.table,
            positions=self.positions[rows] if has_table else self.positions,
            weights=None if self.weights is None else self.weights[rows],
            patients=None if self.patients is None else self.patients[rows],
            dates=None if self.dates is None else self.dates[rows],
        )

    def noting(self, *findings: Finding) -> Self:
        return replace(self, findings=(*self.findings, *findings))

    def with_outcome(
        self, y: Any = None, outcome: Outcome | None = None, *, kind: Kind | None = None, strict: bool = True
    ) -> "Dataset":
        """Keep the rows whose outcome is known, and say how many were not.

        `y` holds the outcomes or names their column, which `outcome` may name instead. `kind` and `strict`
        are those of `read_outcome`.
        """
        outcome, reserved, y = outcome or Outcome(), self.reserved, _as_pandas(y)
        if y is None or isinstance(y, str):
            named = outcome.replace(variable=y) if y else outcome
            observed, known = outcome_in(self.table, named, kind=kind, strict=strict)
            reserved += tuple(filter(None, (observed.outcome.variable, observed.outcome.follow_up)))
        else:
            observed, known = read_outcome(y, outcome, kind=kind, strict=strict)
            aligned(self.table, y if hasattr(y, "__len__") else known, "y")
        if not outcome.events:
            check_direction(observed)
        notes = other_values(observed.outcome, observed.non_events, strict=strict)
        visits = replace(self, reserved=reserved).noting(*notes)
        if not known.all():
            visits = visits._with_known_outcome(known)
        return Dataset((), observed, **{each.name: getattr(visits, each.name) for each in fields(VisitTable)})

    def _with_known_outcome(self, known: Mask) -> Self:
        visits, total = self, len(known)
        if self.patients is not None and (joined := joined_by_record(self.table, self.patients, known)):
            others = [each for each in self.findings if each.kind != "patient"]
            visits, total = (
                replace(self, table=joined[0], findings=(*others, joined[1])),
                self.patients.max() + 1,
            )
        if unknown := total - np.count_nonzero(known):
            message = f"{unknown:,} of {total:,} rows have no known outcome, and are left out."
            concern = bool(unknown > _TOLERABLE_LOSS * total)
            visits = visits.noting(Finding(FindingKind.UNKNOWN_OUTCOME, "", message, concern))
        visits = visits.take(known)
        return visits if visits.patients is None else replace(visits, patients=patient_codes(visits.patients))


@dataclass(frozen=True, eq=False)
class Dataset(VisitTable):
    """Visits whose outcome is known. `checked` fills in the predictor `columns` and the rest.

    `kept` names the columns that the user forced in, and `comparators` those that a card is compared with.
    """

    columns: tuple[Column, ...]
    observed: Observed
    check: DataCheck = field(default_factory=lambda: DataCheck((), (), (), {}))
    kept: tuple[str, ...] = ()
    comparators: Comparators = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.observed)

    @cached_property
    def design_effect(self) -> float:
        """How many rows count as one: 5 for five copies of each row, and 1 where no patient returns."""
        return design_effect(self.observed, self.patients)

    def take(self, rows: Rows) -> Self:
        """Return some of the rows. `check` goes on describing those that were checked."""
        columns = tuple(column.take(rows) for column in self.columns)
        return replace(super().take(rows), columns=columns, observed=self.observed.take(rows))

    def with_columns(self, columns: Iterable[Column]) -> "Dataset":
        """Return only what a fit needs. It holds no identifier, date or other cell of the table."""
        return Dataset(
            tuple(columns),
            self.observed,
            kept=self.kept,
            weights=self.weights,
            patients=self.patients,
            patient_column=self.patient_column,
        )

    def weighted(self) -> Self:
        """Drop the rows that weigh nothing, and scale the weights to a mean of 1. Equal weights are none."""
        if self.weights is None:
            return self
        counted = self.weights > 0
        if not counted.all() and not self.observed.take(counted).can_be_fitted:
            raise InputError(
                "The rows that have any weight are all of one class, so there is nothing to predict."
            )
        weights = self.weights[counted]
        rows = self if counted.all() else self.take(counted)
        return replace(rows, weights=None if np.ptp(weights) == 0 else weights / weights.mean())

    def checked(
        self,
        *,
        declared: Declarations | None = None,
        keep: Sequence[str] = (),
        ignore: Sequence[str] = (),
        exclude: Sequence[str] = (),
        comparators: Comparators | None = None,
        timely: Container[str] = (),
    ) -> Self:
        """Run the data check, and set apart the triage scales and existing scores that it finds.

        `keep` forces columns in. Those in `ignore` are not even read. Those in `exclude` will stay off the
        card but may serve its rivals, so they are read last, where they cannot displace a duplicate.
        `comparators` are further columns to set apart. The `timely` are vouched for as known at the decision.
        """
        headers = [str(header) for header in self.table.columns]
        kept = tuple(_spelled(headers, keep).values())
        apart = {*self.reserved, *_spelled(headers, ignore).values()}
        if both := [name for name in kept if name in apart]:
            raise InputError(
                f"{listing(both)} is asked for as a predictor, but is ignored, or is an outcome, the patient, "
                "the date or the weight. Give it one part."
            )
        said = {
            header: parse(Declared, (declared or {})[name], f"Column {name!r}")
            for name, header in _spelled(headers, declared or {}).items()
            if header not in apart
        }
        offered = [at for at, header in enumerate(headers) if header not in apart]
        offered.sort(key=lambda at: headers[at] in exclude)
        table = self.table if offered == list(range(len(headers))) else self.table.iloc[:, offered]
        check = check_columns(
            table, self.observed, declared=said, keep=kept, timely=timely, patients=self.patients
        )

        comparators = {**check.comparators, **(comparators or {})}
        scores = [each.name for each in check.columns if each.name in comparators and each.name not in kept]
        usable = {each.name: each for each in check.columns if each.name not in scores}
        set_apart = [
            Finding("set_apart", name, f"{name!r} is no predictor: it is a score to compare with.")
            for name in scores
        ]
        columns = tuple(usable[header] for header in headers if header in usable)
        # A card converts from the unit that the file states, which a declared one overrules.
        units = {
            name: replace(description_of(table[name]), unit=each.unit)
            for name, each in said.items()
            if each.unit and name in table
        }
        described = describe(self.table.copy(deep=False), units) if units else self.table
        checked = replace(
            self, table=described, columns=columns, check=check, kept=kept, comparators=comparators
        )
        return checked.noting(*check.findings, *set_apart)


def read_visits(
    X: Any,
    *,
    patients: Any = None,
    dates: Any = None,
    weights: Any = None,
    day_first: bool | None = None,
    usual_patient: Iterable[object] = (),
    apart: Sequence[str] = (),
) -> VisitTable:
    """Find each row's patient, date and weight. Each is the name of a column, or a value per row.

    Without `patients`, the first of `usual_patient` that the table has identifies them, or else they are looked
    for, in the columns that are not set `apart`.
    """
    table = as_frame(X)
    findings: tuple[Finding, ...] = ()
    if patients is None:
        patients = next((name for name in usual_patient if isinstance(name, str) and name in table), None)
        findings = (same_patient(patients),) if patients else ()
    named = _spelled(table.columns, [each for each in (dates, weights) if isinstance(each, str)])
    if patients is None:
        found = find_patients(table, [*apart, *named.values()])
    elif not isinstance(patients, str):
        found = Patients(patient_codes(column_in(table, patients, "patients")))
    elif patients.lower() == NO_PATIENT and patients not in table:
        found = Patients(column=NO_PATIENT)
    else:
        found = patients_in(table, find_columns(table.columns, [patients])[0])
    if dates is not None:
        dates = read_dates(column_in(table, dates, "dates"), day_first=day_first).to_numpy()
    if isinstance(weights, str):
        weights = read_numbers(table[named[weights]])
    elif weights is not None:
        _check_order(table, weights, "sample_weight")
    return VisitTable(
        table=table,
        positions=np.arange(len(table)),
        weights=None if weights is None else _read_weights(weights, len(table)),
        patients=found.codes,
        dates=dates,
        patient_column=found.column,
        reserved=(*named.values(), *filter(None, [found.column])),
        findings=found.findings or findings,
    )


def read_dataset(
    X: Any,
    y: Any = None,
    outcome: Outcome | None = None,
    *,
    kind: Kind | None = None,
    strict: bool = True,
    **roles: Any,
) -> Dataset:
    """Return the rows whose outcome is known. `roles` are the keywords of `read_visits`."""
    names = [y] if isinstance(y, str) else [outcome.variable, outcome.follow_up] if outcome else []
    return read_visits(X, apart=names, **roles).with_outcome(y, outcome, kind=kind, strict=strict)


def column_in(table: pd.DataFrame, values: Any, what: str) -> "pd.Series[Any]":
    """Return the column that `values` names, or else the values themselves, which must be one per row."""
    if isinstance(values, str):
        return table.iloc[:, find_columns(table.columns, [values])[0]]
    if np.ndim(aligned(table, values, what)) != 1:
        raise InputError(f"`{what}` must hold one value for each row, not several columns.")
    return pd.Series(tables.as_series(values))


def aligned(table: pd.DataFrame, values: Any, what: str) -> Any:
    """Return values after refusing any that are not one per row, or are in another order than the rows."""
    if not hasattr(values, "__len__") or len(values) != len(table):
        count = f"{len(values):,}" if hasattr(values, "__len__") else "one"
        raise InputError(f"X has {len(table):,} rows, but `{what}` has {count}. Give one value per row.")
    _check_order(table, values, what)
    return values


def _check_order(table: pd.DataFrame, values: Any, what: str) -> None:
    """Refuse a Series or frame that has the table's index in another order."""
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else table.index
    if not index.equals(table.index) and index.isin(table.index).all() and table.index.isin(index).all():
        raise InputError(f"`{what}` has the rows of X in another order. Use .loc[X.index] or .to_numpy().")


def _spelled(headers: Iterable[Any], names: Iterable[str]) -> dict[str, str]:
    """Return the header that each name stands for."""
    texts = [str(header) for header in headers]
    return {name: texts[find_columns(texts, [name])[0]] for name in names}


def _read_weights(weights: ArrayLike, n_rows: int) -> Floats:
    """Return one weight per row, refusing any that is absent or negative."""
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        raise InputError("The sample weights must all be numbers.") from None
    if values.shape != (n_rows,):
        raise InputError(f"Give one sample weight for each of the {n_rows:,} rows, not shape {values.shape}.")
    if (wrong := ~np.isfinite(values) | (values < 0)).any():
        at = int(wrong.argmax())
        raise InputError(f"Sample weight {at + 1:,} is {values[at]:g}. Each must be a number, 0 or more.")
    if not values.any():
        raise InputError("Every sample weight is zero, so there is nobody to learn from.")
    return values


def as_frame(X: Any) -> pd.DataFrame:
    """Return a table as it is, and an array with its columns named x0, x1, ..."""
    if (table := tables.as_frame(X)) is not None:
        return table
    from sklearn.utils import check_array

    # A list of rows is read cell by cell, or one word would turn every number into text.
    cells = check_array(
        np.array(X, object) if isinstance(X, list) else X, dtype=None, ensure_all_finite=False
    )
    names = [f"x{position}" for position in range(cells.shape[1])]
    return pd.DataFrame(cells, columns=names, copy=False).infer_objects()


def _as_pandas(y: Any) -> Any:
    if y is None or isinstance(y, str | list | np.ndarray | pd.Series):
        return y
    return tables.as_series(y) if (frame := tables.as_frame(y)) is None else frame


def stated_outcome(
    *, event: Any = None, grades: Any = None, horizons: Any = None, competing: Any = None
) -> Outcome:
    """Return an outcome as far as the user has described it."""
    kind = "ordinal" if grades is not None else "survival" if horizons is not None else "binary"
    levels = {
        "events": level_texts(event),
        "competing": level_texts(competing),
        "grades": level_texts(grades),
    }
    return parse(Outcome, {"kind": kind, "horizons": listed(horizons), **levels})


def listed(value: Any) -> list[Any]:
    """Return a list as it is, one value as a list of one, and None as an empty list."""
    return [] if value is None else list(value) if pd.api.types.is_list_like(value) else [value]


def level_texts(levels: Any) -> list[str]:
    return [cell_text(level) for level in listed(levels)]
