"""The data check: which columns can be predictors, how each was read, and what was noticed."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Mask, distinct_cells, match_levels, read_number, read_numbers
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.names import find_columns
from autoscore.data.check.kinds import ColumnReading, read_column
from autoscore.data.check.ranges import within
from autoscore.data.check.roles import Direction, divisions_of, giveaway, timing_of
from autoscore.data.columns import Column, Declared, LevelColumn, NumericColumn, stride
from autoscore.data.endpoints import MOST_GRADES
from autoscore.data.headers import parse_header
from autoscore.data.outcomes import Observed
from autoscore.data.vitals import declared_by_position

MOST_COLUMNS = 5000
# A column with more groups must have this many rows in each on average, or it may identify patients.
_FEW_GROUPS, _ROWS_PER_GROUP = 30, 20

_UNDECLARED = Declared()
_WAY_IN = "To use {} all the same, name it with `keep`."
_WAY_OUT = "If it is not known at the time of scoring, leave it out with `ignore`."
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

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SCREENED_COLUMNS = 5


class _Held(NamedTuple):
    """Why a column is held out: the kind of finding, and the reason in words."""

    kind: str
    reason: str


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
) -> DataCheck:
    """Read every column of `table`, whose rows are those of `observed`, and hold out what is no predictor.

    `keep` forces in columns that would be held out, unless they are empty or constant.
    """
    names = _checked_names(table, observed)
    said = declared_by_position(table, declared or {})
    kept = {names[at] for at in find_columns(names, list(dict.fromkeys(keep)))} if keep else set()
    cells = [column for _, column in table.items()]
    readings = [
        read_column(name, cells[at], said.get(at, _UNDECLARED), forced=name in kept)
        for at, name in enumerate(names)
    ]
    held = {each.name: reason for each in readings if (reason := _unusable(each, each.name in kept))}
    usable = [each.column for each in readings if each.column and each.name not in held]
    leaks, findings = _leaks_and_gaps(usable, observed, kept)
    held |= leaks
    held |= _duplicates([each for each in usable if each.name not in held], kept)
    held = {name: held[name] for name in names if name in held}  # In the table's order.
    used = [each for each in readings if each.column and each.name not in held]
    findings += [finding for each in used for finding in each.findings]
    findings += _left_out(held)
    findings += _repeated_rows(readings, cells) + _non_events(observed)
    return DataCheck(
        columns=_labelled_apart([each.column for each in used if each.column]),
        findings=tuple(sorted(findings, key=lambda finding: not finding.concern)),
        subgroups=tuple(
            each.name for each, own in zip(readings, cells, strict=True) if _is_subgroup(each, own)
        ),
        left_out={name: why.reason for name, why in held.items()},
        comparators={each.name: each.comparator for each in used if each.comparator},
        _readings=tuple(readings),
    )


def read_like(columns: Sequence[Column], table: pd.DataFrame) -> tuple[Column, ...]:
    """Read other rows as `columns` were read. Unknown levels and impossible values become gaps."""
    positions = find_columns(table.columns, [column.name for column in columns])
    return tuple(_like(column, table.iloc[:, at]) for column, at in zip(columns, positions, strict=True))


def _like(column: Column, cells: "pd.Series[Any]") -> Column:
    if isinstance(column, NumericColumn):
        return replace(column, values=within(read_numbers(cells), column.accepted))
    codes, distinct = distinct_cells(cells)
    positions = np.append(match_levels(distinct, column.levels, column.level_labels), np.nan)
    return replace(column, codes=np.where(np.isfinite(positions), positions, -1).astype(np.int16)[codes])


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


def _unusable(reading: ColumnReading, kept: bool) -> _Held | None:
    kind: str
    if reading.column is None:
        kind = reading.role or "empty"
    elif reading.role and not kept:
        kind = reading.role
    elif reading.distinct == 1 and _is_constant(reading.column):
        kind = "constant"
    else:
        return None
    return _Held(kind, _REASONS[kind])


def _is_constant(column: Column) -> bool:
    """Judge a column that showed one value. With gaps, one level is a box that is ticked or left blank."""
    if isinstance(column, LevelColumn):
        return not _gaps(column).any()
    return bool(np.nanmin(column.values) == np.nanmax(column.values))


def _duplicates(columns: Sequence[Column], kept: set[str]) -> dict[str, _Held]:
    kept_first = sorted(columns, key=lambda column: column.name not in kept)
    return {
        name: _Held("duplicate", f"it repeats {original!r}")
        for name, original in repeated_columns(kept_first).items()
        if name not in kept
    }


def _gaps(column: Column) -> Mask:
    return np.isnan(column.values) if isinstance(column, NumericColumn) else column.codes < 0


def _leaks_and_gaps(
    columns: Sequence[Column], observed: Observed, kept: set[str]
) -> tuple[dict[str, _Held], list[Finding]]:
    divisions, leaks, findings = divisions_of(observed), {}, []
    for column in columns:
        name, gaps = column.name, _gaps(column)
        share = np.count_nonzero(gaps) / len(gaps)
        if found := giveaway(column, gaps if share else None, divisions):
            leaks[name] = found
            continue
        if timing_of(name) == "later" and name not in kept:
            message = f"{name!r} sounds like something known only afterwards. {_WAY_OUT}"
            findings.append(Finding("timing", name, message, concern=True))
        if share >= 0.2:
            findings.append(
                Finding("gaps", name, f"{name!r} is not recorded in {min(share, 0.99):.0%} of rows.")
            )
    # With nothing else to go on, clean separation is more likely an exercise than a leak.
    exercise = len(leaks) == len(columns) and "later" not in map(timing_of, leaks)
    held = {}
    for name, (how, excused) in leaks.items():
        if exercise or excused or name in kept:
            message = f"{name!r} may give the outcome away, since {how}. It can still be chosen. {_WAY_OUT}"
            findings.append(Finding("leak", name, message, concern=True))
        else:
            held[name] = _Held("leak", f"it gives the outcome away, since {how}")
    return held, findings


def _left_out(held: dict[str, _Held]) -> list[Finding]:
    """Name each column that is left out, and raise one concern for all that give the outcome away."""
    doubtful = [
        name
        for name, (kind, _) in held.items()
        if kind in ("leak", "outcome") and not name.startswith("outcome_")
    ]
    findings = []
    for name, (kind, reason) in held.items():
        alone = doubtful == [name]
        way_in = f" {_WAY_IN.format('it')}" if alone or kind == "subgroup" else ""
        findings.append(
            Finding(kind, name, f"{name!r} is left out: {reason}.{way_in}", alone or kind == "unreadable")
        )
    if len(doubtful) > 1:
        message = f"{listing(doubtful, 20)} are left out: each is an outcome, or gives the outcome away."
        findings.append(Finding("leak", "", f"{message} {_WAY_IN.format('one')}", concern=True))
    return findings


def _repeated_rows(readings: Sequence[ColumnReading], cells: "Sequence[pd.Series[Any]]") -> list[Finding]:
    """Count duplicates, where the columns are varied enough that two patients would not match by chance."""
    variety = sum(math.log(max(each.distinct / 2, 1)) for each in readings)
    if not cells or variety < math.log(100 * len(cells[0])):
        return []
    order = sorted(
        range(len(cells)), key=lambda at: (cells[at].dtype.kind not in "iuf", -readings[at].distinct)
    )
    count = count_repeated_rows([cells[at] for at in order])
    message = f"{count:,} row(s) repeat an earlier row in every column. They were kept; remove any copies."
    return [Finding("duplicate_rows", "", message, count > 0.01 * len(cells[0]))] if count else []


def _non_events(observed: Observed) -> list[Finding]:
    """Name the values that count as no event, if there are several: "Deceased" may stand beside "Died"."""
    if len(others := observed.non_events) < 2:
        return []
    values = listing(others, 12) if len(others) <= MOST_GRADES else f"{len(others):,} other values"
    message = (
        f"Only {listing(observed.outcome.events)} counts as the event, and {values} count as no event. If one "
        "of those means the event too, add it with `event`."
    )
    worded = any(math.isinf(read_number(other)) for other in others)
    return [Finding("non_events", observed.outcome.variable, message, concern=worded)]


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


def repeated_columns(columns: Sequence[Column]) -> dict[str, str]:
    """Return, for each column that says exactly what an earlier one does, the name of that one."""
    samples = [_signature(column, 200) for column in columns]
    shared = Counter(samples)
    first: dict[bytes, str] = {}
    originals = {
        column.name: first.setdefault(blake2b(_signature(column, None)).digest(), column.name)
        for column, sample in zip(columns, samples, strict=True)
        if shared[sample] > 1
    }
    return {name: original for name, original in originals.items() if name != original}


def count_repeated_rows(columns: "Sequence[pd.Series[Any]]") -> int:
    """Count the rows that equal an earlier one. Give the most varied columns first: they screen the rest."""
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns[:_SCREENED_COLUMNS]:
        _mix(key, column)
    ordered = np.sort(key)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(shared):
        return 0
    # A table of the keys' top bits finds the suspects several times faster than a search does.
    marked = np.zeros(1 << 22, bool)
    marked[shared >> np.uint64(42)] = True
    suspects = np.flatnonzero(marked[key >> np.uint64(42)])
    key = key[suspects]
    for at, column in enumerate(columns[_SCREENED_COLUMNS:], 1):
        _mix(key, column.array[suspects])
        if at % 4 == 0:
            still = pd.Index(key).duplicated(keep=False)
            suspects, key = suspects[still], key[still]
            if not len(key):
                return 0
    return len(key) - len(pd.unique(key))


def _mix(key: NDArray[np.uint64], cells: Any) -> None:
    column = cells if isinstance(cells, pd.Series) else pd.Series(cells, copy=False)
    plain = read_numbers(column) if column.dtype.kind == "f" else distinct_cells(column)[0].astype(np.int64)
    key ^= plain.view(np.uint64)
    key ^= key >> np.uint64(32)
    key *= _MIXER


def _signature(column: Column, size: int | None) -> bytes:
    """Return what a column says in about `size` of its rows, or in all."""
    cells = column.values if isinstance(column, NumericColumn) else column.codes
    if size:
        cells = cells[stride(len(cells), size)]
    if isinstance(column, NumericColumn):
        return (np.fmax(cells, -1e300) + 0).tobytes()
    # Levels are numbered as they appear, so that `sex` and `is_male` say the same.
    return (pd.factorize(cells)[0].astype(np.int16) | -(cells < 0).astype(np.int16)).tobytes()
