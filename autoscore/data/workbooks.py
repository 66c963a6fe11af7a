"""Reading spreadsheets, Parquet and the files of statistics packages."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from autoscore.card.errors import InputError, listing, suggestion
from autoscore.card.values import cell_text
from autoscore.data.header_row import TOP_ROWS, header_row

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# The pyreadstat function for each kind of file.
STATISTICS = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


def read_sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    """Return a sheet's cells as text. Of several sheets, the only one that holds a table is taken."""
    from python_calamine import CalamineWorkbook

    with _reading(path, "a spreadsheet"), path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        names = [name for name in book.sheet_names if sheet is None or name.lower() == sheet.lower()]
        if not names:
            raise InputError(f"{path} has no sheet {sheet!r}. {suggestion(str(sheet), book.sheet_names)}")
        sheets = {name: book.get_sheet_by_name(name).to_python() for name in names}
    filled = [name for name in names if sheets[name]]
    tables = [name for name in filled if _holds_patients(sheets[name])] or filled or names[:1]
    if len(tables) > 1:
        raise InputError(f"{path} has tables on the sheets {listing(tables)}. Choose one with --sheet.")
    rows = [[_text(cell) for cell in row] for row in sheets[tables[0]]]
    at = header_row(rows[:TOP_ROWS], path)
    return pd.DataFrame(rows[at + 1 :], columns=rows[at], dtype=object)


def read_parquet(path: Path) -> pd.DataFrame:
    import duckdb

    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with _reading(path, "Parquet"), duckdb.connect(config=settings) as database:
        table = database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False).df()
    return table.drop(columns="__index_level_0__", errors="ignore")


def read_statistics(path: Path) -> pd.DataFrame:
    """Read SPSS, Stata or SAS. User-missing values become gaps, and fully labelled codes their labels."""
    import pyreadstat

    with _reading(path, "an SPSS, Stata or SAS file"):
        table, about = getattr(pyreadstat, f"read_{STATISTICS[path.suffix.lower()]}")(str(path))
    for name, labels in about.variable_value_labels.items():
        used = table[name].dropna().unique()
        # A scale with labels at its ends only is still a scale.
        if all(value in labels for value in used) and len({labels[value] for value in used}) == len(used):
            table[name] = table[name].map(labels)
    for name, kind in about.readstat_variable_types.items():
        if kind == "float" and table[name].dtype.kind == "f":  # Stata's usual type: 37.3 must stay 37.3.
            table[name] = table[name].astype("float32")
    return pd.DataFrame(table)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise InputError(f"Cannot read {path} as {kind}: {cause}. Save it again, or as CSV.") from None


def _holds_patients(rows: list[list[Any]]) -> bool:
    """Tell a table from a page of notes or a list of variables, which have few numbers or none."""
    return any(
        sum(isinstance(cell, int | float) or _text(cell).isdigit() for cell in row) > 1
        for row in rows[:TOP_ROWS]
    )


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and "e" not in (shown := f"{cell:.15g}"):
        return shown  # As the sheet shows it: a formula's 37.99999999999999 is 38.
    return str(cell) if isinstance(cell, date) else cell_text(cell)
