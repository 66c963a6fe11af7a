"""Which rows may be one patient's: by an identifier, by a column that repeats as one does, or as copies.

A sample of the rows decides, so that a large table without repeats costs almost nothing.
"""

import math
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats, Mask, distinct_cells
from autoscore.card.errors import Finding, listing
from autoscore.data.check.roles import role_by_name, timing_of
from autoscore.data.dates import looks_like_date
from autoscore.data.headers import parse_header, vocabulary
from autoscore.data.splits import Positions, known_patients, patient_codes

# The value of `patient` that says that every row is another patient's.
NO_PATIENT = "none"
_FEWEST_PATIENTS = 20
_MOST_TRIED = 4
_PERSONS = ("patient", "subject", "person", "pat")
_PATIENT_NAMES = {person + mark for person in _PERSONS for mark in ("id", "nbr", "no", "number")}
_PATIENT_NAMES |= {"patient", "mrn", "nhsnumber", "hospitalnumber", "medicalrecordnumber"}


class Patients(NamedTuple):
    """Each row's patient, the column that says so, and what was decided. None if no patient returns."""

    codes: Positions | None = None
    column: str | None = None
    findings: tuple[Finding, ...] = ()


def find_patients(table: pd.DataFrame, apart: Container[str] = ()) -> Patients:
    """Find the rows that may be one patient's. The columns in `apart`, such as the outcome, have no say."""
    names = list(map(str, table.columns))
    for at, name in enumerate(names):
        if "".join(parse_header(name).words) in _PATIENT_NAMES:
            found = patients_in(table, at)
            if found.codes is not None and _FEWEST_PATIENTS <= found.codes.max(initial=0) + 1 < len(table):
                return found._replace(findings=found.findings or (same_patient(name),))
    if len(table) <= _FEWEST_PATIENTS:
        return Patients()
    # In 16 √n rows there are 128 pairs, if each patient has two.
    size = len(table) if len(table) <= 2000 else 16 * math.isqrt(len(table))
    rows = np.sort(np.random.default_rng(0).choice(len(table), size, replace=False))
    sample = _Cells(table.take(rows), apart)
    for at in sample.possible_keys():
        once_each = 0.9 * sample.recorded[at] < sample.distinct[at] <= sample.recorded[at] < size
        if sample.is_patient_key(at) or (once_each and _heads_blocks(table, at)):
            found = patients_in(table, at)
            decided = _decided(found.codes, names[at], f"{names[at]!r} repeats as a patient's number does")
            return found._replace(findings=found.findings if once_each and found.findings else decided)
    described = [at for at in sample.telling if 1 < sample.distinct[at] < size]
    lasting = [at for at in described if parse_header(names[at]).says_only("lasting", ("patient", "years"))]
    copies, returns = sample.copies(described), sample.copies(lasting)
    if not copies and not returns:
        return Patients()
    columns = lasting if returns > 1.5 * copies else described
    cells = _Cells(table.iloc[:, columns]).values
    rich = sample.is_rich(cells, columns)
    codes = patient_codes(np.where(rich, pd.factorize(_hashes(cells).sum(axis=0))[0], np.nan))
    what = "every predictor" if columns is described else listing(names[at] for at in columns)
    return Patients(codes, None, _decided(codes, "", f"rows agree in {what} far too often for chance"))


def patients_in(table: pd.DataFrame, at: int) -> Patients:
    """Read a column of identifiers, each of which may be written on its patient's first row only."""
    name, known = str(table.columns[at]), known_patients(table.iloc[:, at])
    if not (blank := np.count_nonzero(known < 0)):
        return Patients(known, name)
    if not _heads_blocks(table, at):
        message = f"{blank:,} row(s) have no {name!r}, and count as one patient each."
        return Patients(
            patient_codes(np.where(known < 0, np.nan, known)), name, (Finding("patient", name, message),)
        )
    codes = known[np.maximum.accumulate(np.arange(len(known)) * (known >= 0))]
    return Patients(
        codes, name, _decided(codes, name, f"{name!r} seems to be on each patient's first row only")
    )


def same_patient(column: str) -> Finding:
    return Finding("patient", column, f"Visits with the same {column!r} count as one patient's.")


def _decided(codes: Any, column: str, why: str) -> tuple[Finding]:
    message = (
        f"The {len(codes):,} rows count as {codes.max() + 1:,} patients, each kept on one side of every split: "
        f"{why}. If that is wrong, give `patient` the right column, or {NO_PATIENT}."
    )
    return (Finding("patient", column, message, concern=True, reversed_by="patient"),)


def _heads_blocks(table: pd.DataFrame, at: int) -> bool:
    """Say whether the rows where a column is blank go on describing the patient above them."""
    if not (blank := known_patients(table.iloc[:2000, at]) < 0).any() or blank[0]:
        return False
    alike = _Cells(table.iloc[:2000]).alike(np.arange(len(blank)), blank[1:], at)
    return _is_named_as_key(str(table.columns[at])) and blank.mean() > 1 / 3 if alike is None else alike


def _is_named_as_key(name: str) -> bool:
    """`record_id` is, but not `doctor_id`, nor `visit_number`, which may count visits."""
    words = set(parse_header(name).words)
    sure = role_by_name(name) == "identifier" and not words.isdisjoint(vocabulary("identifier"))
    return sure and words <= vocabulary("identified") | vocabulary("identifier") | set(_PERSONS)


class _Cells:
    """Some rows as numbers, a line per column. Text is numbered as it appears, and gaps are NaN."""

    def __init__(self, table: pd.DataFrame, apart: Container[str] = ()) -> None:
        self.table, self.names = table, list(map(str, table.columns))
        self.is_text = np.array([dtype.kind not in "iuf" for dtype in table.dtypes], bool)
        self.values = np.empty(table.shape[::-1])
        self.values[~self.is_text] = table.iloc[:, ~self.is_text].to_numpy(float, na_value=np.nan).T
        for at in np.flatnonzero(self.is_text).tolist():
            codes = distinct_cells(table.iloc[:, at])[0]
            self.values[at] = np.where(codes < 0, np.nan, codes)
        self.values.clip(-1e100, 1e100, out=self.values)  # An infinite ratio must not spoil a difference.
        self.ordered = ordered = np.sort(self.values)
        self.recorded = np.count_nonzero(ordered == ordered, axis=1)
        self.distinct = np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1) + 1
        self.free = [at for at, name in enumerate(self.names) if name not in apart]
        self.telling = [at for at in self.free if role_by_name(self.names[at]) in (None, "subgroup")]

    def possible_keys(self) -> list[int]:
        """Return the likeliest columns of identifiers: those so named, patients before their visits; then others."""
        named, others = [], []
        for at in self.free:
            name, distinct, header = self.names[at], self.distinct[at], parse_header(self.names[at])
            if not _FEWEST_PATIENTS <= distinct < len(self.table):
                continue
            if _is_named_as_key(name):
                named.append(at)
            elif (
                header.is_coded
                or header.has("date")
                or header.has("birth")
                or timing_of(name) == "beforehand"
            ):
                continue
            elif self.is_text[at]:
                others += [] if looks_like_date(str(self.table.iloc[0, at])) else [at]
            elif not (self.values[at, :50] % 1 > 0).any():
                # A measurement thins out towards its ends; numbers that were handed out do not.
                quarters = np.diff(self.ordered[at, np.arange(5) * (self.recorded[at] - 1) // 4])
                others += (
                    [at] if 10 * distinct > self.recorded[at] or quarters.max() < 2 * quarters.min() else []
                )
        others.sort(key=lambda at: -self.distinct[at])
        return sorted(named, key=lambda at: self.distinct[at]) + others[:_MOST_TRIED]

    def is_patient_key(self, at: int) -> bool:
        order = np.argsort(self.values[at], kind="stable")[: self.recorded[at]]
        same = np.diff(self.values[at, order]) == 0
        alike = self.alike(order, same, at)
        return _is_named_as_key(self.names[at]) and bool(same.any()) if alike is None else alike

    def alike(self, order: Positions, same: Mask, key: int) -> bool | None:
        """Say whether neighbours in `order` are one person where `same`, and only there. None if nothing tells.

        Age decides: a ward or a hospital does not fix it. Without an age, a third of the columns must be fixed.
        """
        judges = [at for at in self.telling if at != key and self.distinct[at] > 2]
        ages = [at for at in judges if parse_header(self.names[at]).main_word == "age"][:1]
        values, is_text = self.values[ages or judges], self.is_text[ages or judges, None]

        def difference(first: Positions, second: Positions) -> Floats:
            step = len(first) // 100 + 1
            gaps = np.abs(values[:, first[::step]] - values[:, second[::step]])
            count = np.count_nonzero(gaps == gaps, axis=1)
            total = np.nansum(np.where(is_text, np.sign(gaps), gaps), axis=1)
            return np.asarray(total / np.where(count >= 5, count, np.nan))

        within, between = (difference(order[:-1][rows], order[1:][rows]) for rows in (same, ~same))
        # Neighbours are alike under different numbers too, if the key is only a measure of the same thing.
        anyone = difference(order, np.random.default_rng(0).permutation(order))
        fixed = np.count_nonzero((within < between / 4) & (between > anyone / 2))
        if ages:
            return None if np.isnan(within[0] + between[0]) or between[0] <= anyone[0] / 2 else bool(fixed)
        return (
            True if fixed >= max(2, len(judges) / 3) and role_by_name(self.names[key]) != "subgroup" else None
        )

    def is_rich(self, cells: Floats, columns: list[int]) -> Mask:
        """Mark the rows that record enough to tell one patient from another."""
        variety = np.log(np.maximum(self.distinct[columns] / 2, 1))
        return np.asarray(variety @ ~np.isnan(cells) > math.log(len(self.table)))

    def copies(self, columns: list[int]) -> int:
        """Count the pairs of equal rows, if they are far more than the coarseness of these columns explains.

        Rows that agree by chance come with many others that agree in all columns but one. Copies do not.
        """
        cells, varied = self.values[columns], np.argsort(self.distinct[columns])[-6:]
        if len(columns) < 2 or _pairs(_hashes(cells[varied]).sum(axis=0)) < 5:
            return 0
        hashes = _hashes(cells)[:, self.is_rich(cells, columns)]
        whole = hashes.sum(axis=0)
        if (pairs := _pairs(whole)) < 5:
            return 0
        possible = math.comb(len(whole), 2)
        agreeing = np.array([_pairs(column) for column in hashes]) / possible
        near = [
            (_pairs(whole - hashes[at]) - pairs + 1, agreeing[at]) for at in np.flatnonzero(agreeing < 0.6)
        ]
        by_chance = max([possible * agreeing.prod(), *(count * share / (1 - share) for count, share in near)])
        return pairs if near and len(pd.unique(whole)) >= _FEWEST_PATIENTS and pairs > 5 * by_chance else 0


def _hashes(values: Floats) -> Any:
    """Hash each cell, differently in each column, so that the sum down the columns stands for a row."""
    bits = np.fmax(values, -1e300).view(np.uint64) + np.arange(len(values), dtype=np.uint64)[:, None]
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(multiplier)
    return bits


def _pairs(keys: Any) -> int:
    counts = np.unique(keys, return_counts=True)[1]
    return int((counts * (counts - 1)).sum() // 2)


def joined_by_record(
    table: pd.DataFrame, patients: Positions, known: Mask
) -> tuple[pd.DataFrame, Finding] | None:
    """Join each patient's rows, if one of them has the outcome and some columns are only ever on the others.

    A column comes from the patient's first row if that is its usual place, and
    otherwise from the earliest that does: a value from a follow-up never stands in for one at the start.
    """
    recorded = table.notna().to_numpy()
    beside = ~known & np.isin(patients, patients[known])
    lost = recorded[beside].any(axis=0) & ~recorded[known].any(axis=0)
    if not lost.any() or np.bincount(patients[known]).max() > 1:
        return None
    first_rows, joined = np.unique(patients, return_index=True)[1], table.copy()
    for at, has in enumerate(recorded.T):
        owners, earliest = np.unique(patients[has], return_index=True)
        source = first_rows.copy()
        if 2 * has[first_rows].sum() < len(owners):
            source[owners] = np.flatnonzero(has)[earliest]
        joined.isetitem(at, table.iloc[source[patients], at].array)
    names = [name for name in map(str, table.columns[np.flatnonzero(lost)]) if role_by_name(name) is None]
    why = f", since the rows with the outcome lack {listing(names)}" if names else ""
    message = (
        f"Each patient's rows are joined into one{why}. It takes each column's earliest value. To leave the rows "
        f"apart, set `patient` to {NO_PATIENT}."
    )
    return joined, Finding("joined", "", message, concern=True, reversed_by="patient")
