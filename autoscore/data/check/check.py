"""The data check: which columns can be predictors, how each was read, and what was noticed."""

import sys
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import Mask
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.names import find_columns
from autoscore.data.check.kinds import ColumnReading, read_column
from autoscore.data.check.kinds import read_like as read_column_like
from autoscore.data.check.leaks import suspects
from autoscore.data.check.roles import Direction
from autoscore.data.columns import Column, Declared, LevelColumn, NumericColumn, Rows, stride
from autoscore.data.headers import parse_header
from autoscore.data.outcomes import Observed
from autoscore.data.vitals import declared_by_position

MOST_COLUMNS = 5000
# A column with more groups must have this many rows in each on average, or it may identify patients.
_FEW_GROUPS, _ROWS_PER_GROUP = 30, 20

_UNDECLARED = Declared()
_STILL_USED = (
    "{!r} may give the outcome away, since {}. It can still be chosen. If it is not known at the time of scoring, "
    "leave it out with `ignore`."
)
_REASONS = {
    "identifier": "it is an identifier",
    "date": "it is a date, or part of one",
    "free_text": "it is free text, which must first be grouped into categories",
    "bookkeeping": "it describes the study or the staff, not the patient",
    "subgroup": "race, ethnicity, payer and site serve only to compare subgroups",
    "outcome": "its name is that of an outcome, which is known only afterwards",
    "unreadable": "it needs one plain number per cell, not text such as '70 bpm', '120/80' or '1,234'",
    "empty": "it has no usable values",
    "constant": "it is the same for every patient",
}


@dataclass(frozen=True, eq=False)
class DataCheck:
    """The usable predictors, and an account of every input column.

    Attributes
    ----------
    columns : tuple
        The predictors, read and cleaned.
    findings : tuple of Finding
        What was noticed, the concerns first.
    subgroups : tuple of str
        The columns by which patients can be compared, such as sex and site.
    left_out : dict
        Why each other column is no predictor.
    comparators : dict
        The triage scales and published scores among `columns`, and whether "higher" or "lower" is sicker.
    """

    columns: tuple[Column, ...]
    findings: tuple[Finding, ...]
    subgroups: tuple[str, ...]
    left_out: dict[str, str]
    comparators: dict[str, Direction] = field(default_factory=dict)
    _readings: tuple[ColumnReading, ...] = field(default=(), repr=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per input column. It holds counts only, and no patient's value."""
        rows = [_row(reading, self.left_out.get(reading.name, "")) for reading in self._readings]
        return pd.DataFrame(rows).astype(dict.fromkeys(("levels", "not_recorded"), "Int64") if rows else {})

    def __repr__(self) -> str:
        summary = f"{len(self.columns)} of {len(self._readings)} columns can be predictors."
        return "\n".join([summary, *(f"- {finding.message}" for finding in self.findings)])


def check_columns(
    table: pd.DataFrame,
    observed: Observed,
    *,
    declared: Mapping[str, Declared] | None = None,
    keep: Sequence[str] = (),
    timely: Container[str] = (),
    patients: Rows | None = None,
) -> DataCheck:
    """Read every column of `table`, whose rows are those of `observed`, and hold out what is no predictor.

    `keep` forces in columns that would be held out, unless they are empty or constant.
    """
    names = _checked_names(table, observed)
    said = declared_by_position(table, declared or {})
    kept = {names[at] for at in find_columns(names, list(dict.fromkeys(keep)))} if keep else set()
    cells, event = [column for _, column in table.items()], observed.event
    readings = [
        read_column(
            name, cells[at], said.get(at, _UNDECLARED), forced=name in kept, event=event, patients=patients
        )
        for at, name in enumerate(names)
    ]
    kinds = {each.name: kind for each in readings if (kind := _unusable(each, each.name in kept))}
    reasons = {name: _REASONS[kind] for name, kind in kinds.items()}
    usable = [each.column for each in readings if each.column and each.name not in kinds]
    findings = []
    for name, (why, excused) in suspects(usable, observed, timely).items():
        if excused or name in kept:
            findings.append(Finding("leak", name, _STILL_USED.format(name, why), concern=True))
        else:
            kinds[name], reasons[name] = "leak", why
    for name, original in _duplicates([each for each in usable if each.name not in kinds], kept):
        kinds[name], reasons[name] = "duplicate", f"it repeats {original!r}"
    left_out = {name: reasons[name] for name in names if name in reasons}  # In the table's order.
    used = [each for each in readings if each.name not in left_out]
    columns = [each.column for each in used if each.column]
    findings += [finding for each in used for finding in each.findings]
    findings += [*_many_gaps(columns), *_left_out(left_out, kinds)]
    return DataCheck(
        columns=_labelled_apart(columns),
        findings=tuple(sorted(findings, key=lambda finding: not finding.concern)),
        subgroups=tuple(
            each.name for each, own in zip(readings, cells, strict=True) if _is_subgroup(each, own)
        ),
        left_out=left_out,
        comparators={each.name: each.comparator for each in used if each.comparator},
        _readings=tuple(readings),
    )


def read_like(columns: Sequence[Column], table: pd.DataFrame) -> tuple[Column, ...]:
    """Read other rows as `columns` were read. Unknown levels and impossible values become gaps."""
    positions = find_columns(table.columns, [column.name for column in columns])
    return tuple(
        read_column_like(column, table.iloc[:, at]) for column, at in zip(columns, positions, strict=True)
    )


def _checked_names(table: pd.DataFrame, observed: Observed) -> list[str]:
    names = [str(name) for name in table.columns]
    if len(names) > MOST_COLUMNS:
        raise InputError(f"The table has {len(names):,} columns; the limit is {MOST_COLUMNS:,}.")
    if len(table) != len(observed) or not len(table):
        raise InputError(f"The table has {len(table):,} rows, and the outcome has {len(observed):,}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The table has several columns named {listing(repeated)}. Rename all but one.")
    if odd := [name for name in names if not 0 < len(name) <= 500]:
        raise InputError(f"The column {listing(odd)} needs a name of 1 to 500 characters.")
    return names


def _unusable(reading: ColumnReading, kept: bool) -> str | None:
    if reading.column is None or (reading.role and not kept):
        return reading.role or "empty"
    return "constant" if reading.distinct == 1 and _is_constant(reading.column) else None


def _is_constant(column: Column) -> bool:
    """Judge a column that showed one value. With gaps, one level is a box that is ticked or left blank."""
    if isinstance(column, LevelColumn):
        return not _gaps(column).any()
    return bool(np.nanmin(column.values) == np.nanmax(column.values))


def _duplicates(columns: Sequence[Column], kept: set[str]) -> Iterator[tuple[str, str]]:
    """Name each column that says exactly what an earlier one, or a kept one, does; and that one."""
    columns = sorted(columns, key=lambda column: column.name not in kept)
    samples = [_signature(column, 200) for column in columns]
    shared = Counter(samples)
    first: dict[bytes, str] = {}
    for column, sample in zip(columns, samples, strict=True):
        if shared[sample] > 1:
            original = first.setdefault(blake2b(_signature(column, sys.maxsize)).digest(), column.name)
            if column.name not in (original, *kept):
                yield column.name, original


def _signature(column: Column, size: int) -> bytes:
    """Return what a column says in about `size` of its rows."""
    if isinstance(column, NumericColumn):
        return (np.fmax(column.values[stride(len(column.values), size)], -1e300) + 0).tobytes()
    codes = column.codes[stride(len(column.codes), size)]
    # Levels are numbered as they appear, so that `sex` and `is_male` say the same.
    return (pd.factorize(codes)[0].astype(np.int16) | -(codes < 0).astype(np.int16)).tobytes()


def _gaps(column: Column) -> Mask:
    return np.isnan(column.values) if isinstance(column, NumericColumn) else column.codes < 0


def _many_gaps(columns: Sequence[Column]) -> Iterator[Finding]:
    for column in columns:
        gaps = _gaps(column)
        if (share := np.count_nonzero(gaps) / len(gaps)) >= 0.2:
            yield Finding(
                "gaps", column.name, f"{column.name!r} is not recorded in {min(share, 0.99):.0%} of rows."
            )


def _left_out(reasons: dict[str, str], kinds: dict[str, str]) -> Iterator[Finding]:
    """Name each column that is left out, and raise one concern for all that may come after the decision."""
    later = [
        name for name in reasons if kinds[name] in ("leak", "outcome") and not name.startswith("outcome_")
    ]
    for name, reason in reasons.items():
        kind, alone = kinds[name], later == [name]
        way_in = " To use it all the same, name it with `keep`." if alone or kind == "subgroup" else ""
        message = f"{name!r} is left out: {reason}.{way_in}"
        yield Finding(kind, name, message, alone or kind == "unreadable", "keep" if alone else "")
    if len(later) > 1:
        message = (
            f"{listing(later, 20)} are left out: each is an outcome, gives the outcome away, or seems to be "
            "known only afterwards. To use one all the same, name it with `keep`."
        )
        yield Finding("leak", "", message, concern=True, reversed_by="keep")


def _is_subgroup(reading: ColumnReading, cells: "pd.Series[Any]") -> bool:
    sex = parse_header(reading.name).says_only("sex", ("patient", "at", "birth"))
    if not (sex or reading.role == "subgroup") or reading.column is None or reading.distinct < 2:
        return False
    groups = reading.distinct if isinstance(reading.column, LevelColumn) else cells.nunique()
    return groups <= max(min(_FEW_GROUPS, len(cells) / 3), len(cells) / _ROWS_PER_GROUP)


def _labelled_apart(columns: Sequence[Column]) -> tuple[Column, ...]:
    """Give their own names to columns that would be printed alike."""
    counts = Counter(column.label.lower() for column in columns)
    return tuple(
        each if counts[each.label.lower()] == 1 else replace(each, label=f"{each.label} [{each.name}]")
        for each in columns
    )


def _row(reading: ColumnReading, reason: str) -> dict[str, Any]:
    column = reading.column
    kind = "levels" if isinstance(column, LevelColumn) else "numeric" if column else "other"
    low, high = column.accepted if isinstance(column, NumericColumn) and not reason else (None, None)
    return {
        "variable": reading.name,
        "label": column.label if column else "",
        "kind": reading.role or kind,
        "unit": column.unit if column else "",
        "used": not reason,
        "levels": len(column.levels) if isinstance(column, LevelColumn) else None,
        "lowest_accepted": low,
        "highest_accepted": high,
        "not_recorded": int(_gaps(column).sum()) if column else None,
        "impossible": reading.impossible,
        "unreadable": reading.unreadable,
        "left_out_because": reason,
    }
