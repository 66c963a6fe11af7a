"""Reading a table of patients from a file, as people save it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.errors import InputError
from autoscore.card.names import name_key
from autoscore.card.tally import Mask
from autoscore.card.values import cell_text, distinct_cells
from autoscore.data import workbooks
from autoscore.data.delimited import read_delimited
from autoscore.data.numerals import Conventions, typed_column

Source = str | PathLike[str] | pd.DataFrame

_ELSEWHERE = (".json", ".pdf", ".doc", ".docx", ".zip", ".rds", ".rda", ".rdata", ".pkl", ".toml", ".numbers")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's rows under their headers, with every cell as it was written."""

    cells: pd.DataFrame
    delimiter: str = ""

    @cached_property
    def _conventions(self) -> Conventions:
        return Conventions(self.cells, self.delimiter)

    def typed(self, position: int, *, as_text: bool = False) -> Any:
        """Return a column's values: numbers where it holds nothing else, and gaps as NaN."""
        column = self.cells.iloc[:, position]
        if column.dtype.kind != "O" or (not self.delimiter and _holds_objects(column)):
            return column.array
        return typed_column(column, self._conventions, as_text=as_text)

    def empty_rows(self) -> Mask:
        return _rows_where(self.cells, lambda position, text: not text)

    def take(self, rows: Mask) -> "Sheet":
        return self if rows.all() else Sheet(self.cells[rows].reset_index(drop=True), self.delimiter)


def read_table(source: Source, *, sheet: str | None = None, text_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read CSV or TSV (gzipped too), Excel, Parquet, SPSS, Stata or SAS. A DataFrame is returned as it is.

    Columns of numbers become numeric. Identifiers, codes with leading zeros and `text_columns` stay text.
    """
    if isinstance(source, pd.DataFrame):
        return source
    from autoscore.data.roles import names_an_identifier

    def is_text(header: str) -> bool:
        return name_key(header) in map(name_key, text_columns) or names_an_identifier(header)

    found = read_cells(source, sheet=sheet, may_parse=lambda header: not is_text(header))
    found = found.take(~found.empty_rows())
    if not len(found.cells):
        raise InputError(f"{source} has column names, but no rows.")
    columns: dict[str, Any] = {}
    for position, header in enumerate(found.cells.columns):
        name = " ".join(header.split()) or f"column {position + 1}"
        column = pd.Series(found.typed(position, as_text=is_text(name)), copy=False)
        if not column.equals(columns.setdefault(name, column)):
            raise InputError(f"{source} has two different columns named {name!r}. Rename one.")
    return pd.DataFrame(columns, copy=False)


def read_cells(
    source: str | PathLike[str], *, sheet: str | None = None, may_parse: Callable[[str], bool] | None = None
) -> Sheet:
    """Read a file's table, without the titles above it, the notes below it or the empty columns beside it."""
    if not isinstance(source, str | PathLike):
        raise InputError(f"Give a pandas DataFrame or the path of a file, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if path.is_dir() or not path.exists():
        raise InputError(
            f"{source} is a folder, not a file."
            if path.is_dir()
            else f"There is no file {source}. Check the path."
        )
    if suffix in _ELSEWHERE:
        raise InputError(f"{source} is not CSV, TSV, Excel, Parquet, SPSS, Stata or SAS. Save it as one.")
    if suffix in workbooks.SPREADSHEETS:
        return _trimmed(Sheet(workbooks.read_sheet(path, sheet)))
    if sheet is not None:
        raise InputError(f"{source} is not a spreadsheet, so it has no sheet {sheet!r}. Leave out --sheet.")
    if suffix in (".parquet", ".pq"):
        return Sheet(workbooks.read_parquet(path))
    if suffix in workbooks.STATISTICS:
        return Sheet(workbooks.read_statistics(path))
    cells, layout = read_delimited(path, may_parse=may_parse)
    return _trimmed(Sheet(cells, layout.delimiter))


def _trimmed(sheet: Sheet) -> Sheet:
    cells = sheet.cells
    used = [
        bool(header.strip()) or bool((cells.iloc[:, at] != "").any())
        for at, header in enumerate(cells.columns)
    ]
    cells = cells if all(used) else cells.iloc[:, np.flatnonzero(used)]
    headers = [header.strip().removeprefix("\ufeff") for header in cells.columns]
    # The header comes again where files were joined or pages broke.
    patients = ~_rows_where(cells, lambda position, text: text.removeprefix("\ufeff") == headers[position])
    patients[len(cells) - _footer_length(cells) :] = False
    return Sheet(cells, sheet.delimiter).take(patients)


def _footer_length(cells: pd.DataFrame) -> int:
    """Count the last rows that are notes or totals, with the empty rows among them."""
    length = 0
    for count, row in enumerate(cells.iloc[:-11:-1].to_numpy(object), 1):
        first, *rest = map(cell_text, row)
        note = len(rest) > 1 and not any(rest) and len(first.split()) > 2
        if note or (rest and first.lower().rstrip(":") in _TOTALS):
            length = count
        elif first or any(rest):
            break
    return length


def _rows_where(cells: pd.DataFrame, test: Callable[[int, str], bool]) -> Mask:
    """Return the rows whose every cell passes a test. Few outlast the first column, so this is quick."""
    rows = np.arange(len(cells))
    order = sorted(range(cells.shape[1]), key=lambda at, types=list(cells.dtypes): types[at] != "category")  # type: ignore[misc]
    for position in order:
        codes, distinct = distinct_cells(cells.iloc[rows, position])
        rows = rows[np.array([test(position, cell_text(cell)) for cell in [*distinct, ""]])[codes]]
        if not len(rows):
            break
    found = np.zeros(len(cells), bool)
    found[rows] = True
    return found


def _holds_objects(column: "pd.Series[Any]") -> bool:
    """Say whether a typed file's column holds something other than text, such as dates or ordered grades."""
    return column.dtype == "category" or pd.api.types.infer_dtype(column) not in ("string", "empty")
