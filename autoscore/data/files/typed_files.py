"""Reading files whose columns come with their types: Parquet, SPSS, Stata and SAS."""

import base64
import glob
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from autoscore.card.description import Description, describe
from autoscore.card.errors import InputError
from autoscore.data.files.numbers import LONGEST_EXACT
from autoscore.data.headers import parse_header

STATISTICS_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
# What a number counts from 1960, by its format in Stata or SAS. The first match holds.
_DATE_FORMATS = {
    "ms": r"%-?t[cC]",
    "s": r"DATETIME|DATEAMPM|MDYAMPM|NLDATM|DT[A-Z]|(E|B|IS)8601D[TNXZ]|EURDFDT",
    "D": r"%-?t?d|DATE|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYMON|YYQ|(E|B|IS)8601DA|WEEKDAT|WORDDAT|NLDATE|EURDF|JULIAN",
}
_SAYS_GAP = re.compile(
    r"missing|unknown|refused|declined|^n/?a$|don.t know|no answer|"
    r"not (recorded|known|done|measured|taken|available|applicable|asked|assessed|tested)",
    re.I,
).search
_SAYS_AMOUNT = re.compile(r"\d|[<>≤≥]|\b(or|and) (more|less|over|under|above|below|older)", re.I).search
_is_sentinel = re.compile(r"-[\d.]+|([6-9])\1*[5-9]?(\.9+)?").fullmatch


def read_parquet(path: Path) -> pd.DataFrame:
    import duckdb

    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    place = glob.escape(str(path.absolute()))
    try:
        with duckdb.connect(config=offline) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            rows = connection.read_parquet(place, hive_partitioning=False)
            table: pd.DataFrame = rows.df()
            for at, kind in enumerate(rows.types):
                if kind.id == "decimal" and (table.iloc[:, at].abs() >= LONGEST_EXACT).any():
                    table.isetitem(at, rows.select(f"#{at + 1}::VARCHAR").df().iloc[:, 0].array)
            notes = dict(
                connection.execute("SELECT key, value FROM parquet_kv_metadata(?)", [place]).fetchall()
            )
        return _with_index(_with_arrow_types(table, notes.get(b"ARROW:schema")), notes.get(b"pandas"))
    except (duckdb.Error, RuntimeError, ValueError, KeyError):
        raise InputError(f"{path} cannot be read as Parquet. It may be cut short: save it again.") from None


def _with_arrow_types(table: pd.DataFrame, schema: bytes | None) -> pd.DataFrame:
    """Parquet has no durations or time zones, so its writers note them in an Arrow schema."""
    fields = []
    if schema:
        import nanoarrow  # type: ignore[import-untyped]

        fields = nanoarrow.ArrayStream.from_readable(base64.b64decode(schema)).schema.fields
    zones = {field.name: field.timezone for field in fields}
    for field in fields:
        if field.type.name == "DURATION" and table[field.name].dtype.kind == "i":
            unit: Any = {"SECOND": "s", "MILLI": "ms", "MICRO": "us", "NANO": "ns"}[field.unit.name]
            table[field.name] = pd.to_timedelta(table[field.name], unit=unit)
    for name, column in table.select_dtypes("datetimetz").items():
        table[name] = column.dt.tz_convert(zones.get(name) or "UTC").dt.tz_localize(None)
    return table


def _with_index(table: pd.DataFrame, notes: bytes | None) -> pd.DataFrame:
    """Put a pandas index first. One that counts up evenly is not stored, but only noted."""
    for index in reversed(json.loads(notes or "{}").get("index_columns", [])):
        if isinstance(index, str):
            table.insert(0, index, table.pop(index))
        elif (index["name"], index["start"], index["step"]) != (None, 0, 1):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == len(table):
                table.insert(0, index["name"] or "__index_level_0__", list(numbers), allow_duplicates=True)
    return table


def read_statistics_file(path: Path, encoding: str | None) -> pd.DataFrame:
    """Read user-missing values as gaps, and a column as its labels if every value has one."""
    import pyreadstat

    options = {"encoding": encoding} if encoding and path.suffix.lower() != ".por" else {}
    try:
        table, about = getattr(pyreadstat, STATISTICS_READERS[path.suffix.lower()])(str(path), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it again, or as CSV.") from None
    descriptions = {}
    for name in table.columns:
        labels = about.variable_value_labels.get(name, {})
        gaps = [code for code in labels if _is_gap(code, labels)]
        column = _typed(table[name], about.original_variable_types.get(name) or "")
        used = sorted(column.dropna().unique()) if labels else []
        codes = {label: code for code, label in labels.items()}
        if len(gaps) < len(labels) and all(code in codes.values() for code in used):
            names = [labels[code] for code in used]
            table[name] = pd.Categorical(column.map(labels), names, ordered=True)
        else:
            narrow = about.readstat_variable_types.get(name) == "float" and column.dtype == float
            table[name] = (column.astype("float32") if narrow else column).mask(column.isin(gaps))
        unit = parse_header(about.column_names_to_labels.get(name) or "").unit
        if unit or labels:
            descriptions[name] = Description(unit, codes, [labels[code] for code in gaps])
    return describe(table, descriptions)


def _typed(column: "pd.Series[Any]", form: str) -> "pd.Series[Any]":
    """Read dates in the formats that pyreadstat leaves as numbers, and empty text as a gap."""
    if pd.api.types.is_string_dtype(column):
        return column.mask(column == "")
    unit: Any = next((unit for unit, pattern in _DATE_FORMATS.items() if re.match(pattern, form)), None)
    if unit and column.dtype.kind in "iuf":
        return pd.to_datetime(column, unit=unit, origin=pd.Timestamp("1960-01-01"), errors="coerce")
    is_date = pd.api.types.infer_dtype(column) in ("date", "datetime")
    return pd.to_datetime(column, errors="coerce") if is_date else column


def _is_gap(code: Any, labels: Mapping[Any, str]) -> bool:
    """Say whether a labelled code stands for "not recorded", were its column a measurement.

    The labels alone decide, and not the patients. The ends of a scale are no gaps, and nor is "90 or older".

    >>> pain = {0: "None", 10: "Worst", 99: "Asleep"}
    >>> [_is_gap(code, pain) for code in pain], _is_gap(99, {99: "99 or older"})
    ([False, False, True], False)
    """
    label = re.sub(r"^-?\d+(\. | ?= ?)", "", labels[code])
    if _SAYS_GAP(label) or isinstance(code, str) or _SAYS_AMOUNT(label):
        return bool(_SAYS_GAP(label))
    on_scale = -5 <= code <= 15 and len(labels) > 1 and any(0 <= other <= 6 for other in labels)
    return not on_scale and (bool(_is_sentinel(f"{code:.12g}")) or (len(labels) == 1 and code > 100))
