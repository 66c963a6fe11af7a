"""Reading files whose columns come with their types: Parquet, SPSS, Stata and SAS."""

import glob
import re
from pathlib import Path
from typing import Any

import pandas as pd

from autoscore.card.errors import InputError

# Under this key of a table's `attrs`: per labelled column, the code behind each label.
CODES = "codes"

STATISTICS_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_is_gap = re.compile(
    r"missing|unknown|refused|n/?a|don.t know|not (recorded|known|done|measured)", re.I
).fullmatch


def read_parquet(path: Path) -> pd.DataFrame:
    import duckdb

    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=offline) as connection:
            connection.execute("SET enable_progress_bar = false")
            table: pd.DataFrame = connection.read_parquet(
                glob.escape(str(path.absolute())), hive_partitioning=False
            ).df()
    except duckdb.Error:
        raise InputError(f"{path} cannot be read as Parquet. It may be cut short: save it again.") from None
    return table.drop(columns="__index_level_0__", errors="ignore")


def read_statistics_file(path: Path) -> pd.DataFrame:
    """Read user-missing values as gaps, and a column as its labels if every value has one."""
    import pyreadstat

    try:
        table, about = getattr(pyreadstat, STATISTICS_READERS[path.suffix.lower()])(str(path))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it again, or as CSV.") from None
    codes = {}
    for name, labels in about.variable_value_labels.items():
        column = table[name]
        used = {code: labels[code] for code in sorted(column.dropna().unique()) if code in labels}
        gaps = [code for code, label in used.items() if _is_gap(label)]
        if len(gaps) < len(set(used.values())) == column.nunique():
            codes[name] = {label: code for code, label in used.items()}
            table[name] = pd.Categorical(column.map(used), list(used.values()), ordered=True)
        else:
            table[name] = column.mask(column.isin(gaps))
    for name in table.columns:
        if pd.api.types.is_string_dtype(table[name]):
            table[name] = table[name].mask(table[name] == "")
    result: pd.DataFrame = table
    result.attrs = {CODES: codes} if codes else {}
    return result
