"""Dividing rows into development and test sets, and into folds. No patient is ever on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import NOT_RECORDED, distinct_cells, level_key
from autoscore.card.errors import InputError
from autoscore.data.dates import read_dates
from autoscore.data.outcomes import Observed

Positions = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Split:
    """The positions of the development rows and of each test set, and how they were chosen, in words."""

    development: Positions
    tests: dict[str, Positions]
    description: str


def split_rows(
    observed: Observed,
    *,
    patients: Any = None,
    dates: Any = None,
    test_from: Sequence[date] = (),
    test_share: float = 0.2,
    seed: int = 0,
) -> Split:
    """Hold out test rows: the latest if there are `dates`, or else at random, keeping the outcome's shares.

    Each of `test_from` starts a test period. With both dates and patients, the later visits of development
    patients are tested apart, as `test_returning`.
    """
    if not 0 < test_share < 1:
        raise InputError(f"`test_share` is {test_share}; it must lie between 0 and 1, such as 0.2.")
    if test_from and dates is None:
        raise InputError("Test periods need a column of dates: name it with `date`.")
    if dates is None:
        split = _at_random(observed, patients, test_share, seed)
    else:
        split = _by_date(observed, patients, dates, test_from, test_share)
    for name, rows in {"development": split.development, **split.tests}.items():
        if not _is_informative(observed, rows):
            raise InputError(
                f"The {name} set would have {len(rows):,} rows and {observed.event[rows].sum():,} events: "
                "too few to compare patients. A card needs some hundreds of patients, dozens of them with the "
                "event. Use more data, or another test share or period."
            )
    return split


def folds(
    observed: Observed, *, patients: Any = None, n_folds: int = 5, seed: int = 0
) -> list[tuple[Positions, Positions]]:
    """Return the training and held-out rows of each fold, keeping patients whole and the outcome's shares."""
    turn = _turns(observed, patients, seed)
    if not 2 <= n_folds <= turn.max(initial=0) + 1:
        raise InputError(f"{turn.max(initial=0) + 1:,} patient(s) cannot be divided into {n_folds} folds.")
    fold = turn % n_folds
    return [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(n_folds)]


def patient_codes(patients: Any) -> Positions:
    """Number patients in order of appearance. A row without an identifier is a patient of its own.

    >>> patient_codes(["b7", None, "a1", " B7", None]).tolist()
    [0, 1, 2, 0, 3]
    """
    codes = known_patients(patients)
    if (unknown := codes < 0).any():
        codes = np.where(unknown, -1 - np.arange(len(codes)), codes)
    return pd.factorize(codes)[0]


def design_effect(observed: Observed, patients: Positions | None) -> float:
    """Return how many rows count as one: the variance of the mean outcome by patients, over that by rows."""
    if patients is None or not len(patients):
        return 1.0
    outcome = observed.strata if np.ptp(observed.strata) else getattr(observed, "time", observed.strata)
    residuals = outcome - outcome.mean()
    by_patient, by_row = np.square(np.bincount(patients, residuals)).sum(), np.square(residuals).sum()
    return max(1.0, round(float(by_patient / by_row), 9)) if by_row else 1.0


def known_patients(patients: Any) -> Positions:
    """Number the identifiers in order of appearance; -1 is a row without one."""
    column = pd.Series(patients)
    if column.dtype.kind in "iuf":
        return pd.factorize(column)[0]
    codes, cells = distinct_cells(column)
    keys = [None if key in NOT_RECORDED else key for key in map(level_key, cells)]
    return pd.factorize(np.array([*keys, None], object))[0][codes]


def _turns(observed: Observed, patients: Any, seed: int) -> Positions:
    """Queue the patients by outcome, then by number of visits, then at random; return each row's place."""
    random = np.random.default_rng(seed)
    if patients is None:
        patient, kind = np.arange(len(observed)), observed.strata.astype(np.int16)
    else:
        patient = patient_codes(patients)
        visits = np.bincount(patient)
        worst = np.zeros(len(visits), np.int8)
        np.maximum.at(worst, patient, observed.strata)
        kind = worst.astype(np.int16) * 32 + np.log2(visits).astype(np.int16)
    shuffled = random.permutation(len(kind))
    turn = np.empty(len(kind), np.intp)
    turn[shuffled[np.argsort(kind[shuffled], kind="stable")]] = np.arange(len(kind))
    return turn[patient]


def _at_random(observed: Observed, patients: Any, share: float, seed: int) -> Split:
    turn = _turns(observed, patients, seed)
    held = np.floor((turn + 1) * share + 0.5) > np.floor(turn * share + 0.5)
    words = f"{share:.0%} of the {'rows' if patients is None else 'patients'} were held out at random for "
    words += f"testing ({held.sum():,} of {len(held):,} rows), keeping the outcome's shares."
    words += "" if patients is None else " No patient is in both sets."
    return Split(np.flatnonzero(~held), {"test": np.flatnonzero(held)}, words)


def _by_date(observed: Observed, patients: Any, dates: Any, test_from: Sequence[date], share: float) -> Split:
    days = read_dates(pd.Series(dates)).to_numpy().astype("datetime64[D]")
    dated = ~np.isnat(days)
    starts = np.unique(np.array(test_from, "datetime64[D]")) if test_from else _latest(days[dated], share)
    period = np.where(dated, np.searchsorted(starts, days, side="right"), -1)
    returning = np.zeros(len(days), bool)
    if patients is not None:
        patient = patient_codes(patients)
        returning = (period > 0) & np.isin(patient, patient[period == 0])
    names = ["test"] if len(starts) == 1 else [f"test_{at + 1}" for at in range(len(starts))]
    tests = {name: np.flatnonzero((period == at) & ~returning) for at, name in enumerate(names, 1)}
    periods = [f"{len(tests[name]):,} from {day} ({name})" for name, day in zip(names, starts, strict=True)]
    words = "Split by date" + ("" if test_from else f", holding out about the latest {share:.0%}")
    words += f": {(period == 0).sum():,} rows before {starts[0]} (development), {', '.join(periods)}."
    if returning.any():
        apart = _is_informative(observed, np.flatnonzero(returning))
        tests |= {"test_returning": np.flatnonzero(returning)} if apart else {}
        words += f" {returning.sum():,} later visit(s) by development patients were "
        words += "tested apart (test_returning)." if apart else "left out."
    if not dated.all():
        words += f" {(~dated).sum():,} row(s) without a date were left out."
    return Split(np.flatnonzero(period == 0), tests, words)


def _latest(days: NDArray[np.datetime64], share: float) -> NDArray[np.datetime64]:
    """Return the day from which the rows come nearest to `share` of all."""
    distinct, counts = np.unique(days, return_counts=True)
    if len(distinct) < 2:
        raise InputError("A split by date needs two or more different dates. Leave out `date`.")
    later = 1 - np.cumsum(counts)[:-1] / len(days)
    return distinct[[np.abs(later - share).argmin() + 1]]


def _is_informative(observed: Observed, rows: Positions) -> bool:
    return len(rows) > 1 and observed.take(rows).can_be_fitted
