"""Loading a file's cells as identifiers, text, numbers and times, and linking its rows by their identifiers.

DuckDB reads the plainest spellings itself. Every other distinct cell goes through the rules that all of
autoscore follows, so a file means here what it means to `build` and `score`.
"""

import glob
import gzip
import re
import shutil
import zlib
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, cast

import duckdb
import numpy as np
import pandas as pd

from autoscore.card.cells import (
    NOT_RECORDED,
    Floats,
    cell_text,
    distinct_cells,
    number_text,
    read_numbers,
)
from autoscore.card.errors import InputError, listing, respelled
from autoscore.card.names import find_columns
from autoscore.cohort.extract import DAY, END_OF_DAY, HOUR, Extract, FlowStep, listed, literal
from autoscore.cohort.layout import LinkedFile, Table
from autoscore.data.dates import read_dates
from autoscore.data.files.delimited import TextStart
from autoscore.data.files.numbers import NumberFormat, read_written
from autoscore.data.files.reading import inspect_text, read_table

# A "name" is left as written, for Python to interpret; a "code" keeps a final .0. A bare date stands for the
# end of its day, when all of it is known, except in a "start" column.
Cell = Literal["text", "code", "name", "number", "time", "start"]
Fields = dict[str, tuple[str | None, Cell]]

_TYPES = {"number": "DOUBLE", "time": "BIGINT", "start": "BIGINT"}
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE")
_FIRST_SECOND, _LAST_SECOND = (int(pd.Timestamp(year).timestamp()) for year in ("1800", "2261"))
_MOST_HOURS = 10**7
_CLOCK = literal("([0-9]) +((?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9])?)$")
_UNPARSED = (
    duckdb.InvalidInputException,
    duckdb.IOException,
    UnicodeError,
    EOFError,
    gzip.BadGzipFile,
    zlib.error,
)
_ENDINGS = (".csv", ".csv.gz", ".parquet", ".tsv", ".txt", ".xlsx")
_UTC_TIME = re.compile(rb":\d\d(\.\d+)? ?(Z|UTC|\+00(:?00)?)\b")

# For each link: the table that knows the identifier, its column there, and the number that replaces it.
_LINKS = {
    "visit": ("visits", "visit_id", "visit"),
    "patient": ("people", "patient_id", "rowid"),
    "admission": ("stays", "admission_id", "rowid"),
}


def load(
    extract: Extract, name: str, table: Table | None, fields: Fields, *, lacking: str = "", query: str = ""
) -> bool:
    """Make the table `name`, passing its `cells` through `query`. An absent file makes an empty table.

    `lacking` is what is lost without the file; if it is not given, the file is required.
    """
    path = _find_file(extract.folder, table.file) if table else None
    if path is None:
        _absent(extract, table, lacking)
        extract.create(name, f"SELECT {', '.join(_empty(field, fields) for field in fields)} WHERE false")
        return False
    file = path.relative_to(extract.folder).as_posix() if path.is_relative_to(extract.folder) else path.name
    wanted = list(dict.fromkeys(column for column, _ in fields.values() if column))
    try:
        source = _streamed(extract, path, wanted) or _in_memory(extract, path, wanted)
        rows = _read(extract, name, source, fields, query)
    except _UNPARSED:
        # Our own reader mends what DuckDB cannot parse, or says what is wrong.
        source = _in_memory(extract, path, wanted)
        rows = _read(extract, name, source, fields, query)
    extract.flow.append(FlowStep(file, "Rows read", 0, rows))
    if _in_utc(path, source):
        message = f"{file} has times in UTC. Unless the hospital keeps UTC, export them in local time."
        extract.note("dates", file, message, concern=True)
    for field, (column, cell) in fields.items():
        if not column or cell not in _TYPES:
            continue
        _read_odd_cells(extract, name, field, cell, column, source.delimiter)
        if cell != "number" and extract.layout.times != "hours":
            _note_bare_dates(extract, name, field, cell, f"{file} gives {column!r} as dates without times")
    if not rows and lacking:
        extract.note("absent", file, f"{file} has no rows, which leaves out {lacking}.", concern=True)
    return bool(rows)


def can_wait(extract: Extract, table: Table) -> bool:
    """Say whether a table for the later stages may go unread. An absent one is still reported."""
    return extract.triage_only and _find_file(extract.folder, table.file) is not None


def _absent(extract: Extract, table: Table | None, lacking: str) -> None:
    if table and not lacking:
        there = sorted(path.name for path in extract.folder.iterdir() if not path.name.startswith("."))
        raise InputError(
            f"{extract.folder} has no table {table.file!r}, only {listing(there) or 'nothing'}. "
            "Check the folder and the layout."
        )
    if table:
        message = f"There is no table {table.file!r}, which leaves out {lacking}."
        extract.note("absent", table.file, message, concern=True)
    elif lacking:
        extract.unnamed.append(lacking)


def _find_file(folder: Path, name: str) -> Path | None:
    """Return the file that a layout names, whatever its case and, if the name has none, its ending."""
    try:
        wanted = folder / name
        if wanted.is_file():
            return wanted
        spellings = {(wanted.name + ending).lower() for ending in ("", *_ENDINGS)}
        found = sorted(
            path for path in wanted.parent.iterdir() if path.name.lower() in spellings and path.is_file()
        )
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except (OSError, ValueError):
        return None
    if len(found) > 1:
        raise InputError(f"{name!r} could be {listing(path.name for path in found)}. Move all but one away.")
    return found[0] if found else None


class _Source(NamedTuple):
    """A file as SQL, and for each wanted column its name and type there."""

    sql: str
    columns: dict[str, tuple[str, str]]
    delimiter: str = ","


def _streamed(extract: Extract, path: Path, wanted: list[str]) -> _Source | None:
    """Open Parquet or text so that DuckDB streams it, however large; None for any other kind of file."""
    if path.suffix.lower() == ".parquet":
        reader, delimiter = f"read_parquet({_place(path)})", ","
        headers, types, *_ = zip(*extract.rows(f"DESCRIBE FROM {reader}"), strict=True)
    elif _is_text(path):
        start, body = inspect_text(path, extract.layout.encoding), path
        headers, types, delimiter = tuple(start.header), ("VARCHAR",) * len(start.header), start.delimiter
        if start.encoding not in ("ascii", "utf-8") or (start.skip, start.header_lines) != (0, 1):
            body = _body(path, start, Path(extract.scratch, "body.csv"))
        names = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(headers)))
        # Were empty cells its nulls, DuckDB would overlook a surplus one, though the row's values have shifted.
        reader = f"""read_csv({_place(body)}, auto_detect = false, header = {body == path}, nullstr = 'NULL',
            delim = {literal(delimiter)}, quote = '"', escape = '"', columns = {{{names}}})"""
    else:
        return None
    positions = find_columns(headers, wanted, path.name)
    columns = {name: (f"c{at}", types[at]) for name, at in zip(wanted, positions, strict=True)}
    return _Source(
        f"{reader} AS file({', '.join(f'c{at}' for at in range(len(headers)))})", columns, delimiter
    )


def _in_memory(extract: Extract, path: Path, wanted: list[str]) -> _Source:
    """Open any file that autoscore reads: a workbook, or text with stray lines."""
    layout, cells = extract.layout, {}
    table = read_table(path, encoding=layout.encoding, decimal=layout.decimal, text_columns=wanted)
    for at, position in enumerate(find_columns(table.columns, wanted, path.name)):
        codes, distinct = distinct_cells(table.iloc[:, position])
        cells[f"c{at}"] = np.array([*map(cell_text, distinct), None], object)[codes]
    extract.register("whole_file", pd.DataFrame(cells, dtype=object))
    columns = {name: (f"c{at}", "VARCHAR") for at, name in enumerate(wanted)}
    delimiter = inspect_text(path, extract.layout.encoding).delimiter if _is_text(path) else ","
    return _Source("(SELECT COLUMNS(*)::VARCHAR FROM whole_file)", columns, delimiter)


def _is_text(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt"))


def _opened(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _place(path: Path) -> str:
    return f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning = false"


def _body(path: Path, start: TextStart, copy: Path) -> Path:
    """Copy the rows below the header to a temporary file in UTF-8, which is all that DuckDB reads."""
    with TextIOWrapper(_opened(path), start.encoding) as source, copy.open("w", encoding="utf-8") as target:
        for _ in range(start.skip + start.header_lines):
            source.readline()
        shutil.copyfileobj(source, target)
    return copy


def _in_utc(path: Path, source: _Source) -> bool:
    """Clock times are taken as written, which misleads if only some tables are in UTC."""
    if not _is_text(path):
        return any("TIME ZONE" in kind for _, kind in source.columns.values())
    with _opened(path) as file:
        return bool(_UTC_TIME.search(file.read(2**16)))


def _empty(field: str, fields: Fields) -> str:
    return f"NULL::{_TYPES.get(fields[field][1], 'VARCHAR')} AS {field}"


def _read(extract: Extract, name: str, source: _Source, fields: Fields, query: str) -> int:
    """Make the table, with each number or time that is in doubt left as text in a column odd_<field>."""
    first, second = ["*"], []
    for field, (column, cell) in fields.items():
        if not column:
            second.append(_empty(field, fields))
            continue
        raw, kind = source.columns[column]
        if cell not in _TYPES:
            second.append(f"{_text(raw, kind, cell)} AS {field}")
            continue
        reading, sound = _quick(raw, kind, cell, extract.layout.times == "hours")
        sound = sound.format(value=f"read_{field}")
        if cell == "number" and (source.delimiter != "," or extract.layout.decimal == ","):
            sound += f" AND {raw} NOT LIKE '%.___'"
        first.append(f"{reading} AS read_{field}")
        second.append(
            f"read_{field} AS {field}, if({sound}, NULL, nullif({raw}::VARCHAR, '')) AS odd_{field}"
        )
    cells = f"SELECT {', '.join(second)} FROM (SELECT {', '.join(first)} FROM {source.sql})"
    return extract.create(name, f"WITH cells AS ({cells}) {query or 'FROM cells'}")


def _text(raw: str, kind: str, cell: Cell) -> str:
    """Trim text, and read 1.0 as 1: a column of whole numbers with gaps is often saved so."""
    text = raw if kind == "VARCHAR" else f"{raw}::VARCHAR"
    if cell == "name":
        return text
    tidy = f"trim({text})"
    if cell == "text":
        tidy = f"regexp_replace({tidy}, '^(-?[0-9]+)[.]0+$', '\\1')"
    untidy = f"ends_with({text}, ' ') OR contains({text}, '.0')"
    gap = f"list_contains({listed(NOT_RECORDED)}, lower(trim({text})))"
    # A quick test spares most cells the tidying. Spaces and # sort before $.
    maybe_gap = " OR ".join([f"{text} < '$'", *(f"starts_with({text}, '{first}')" for first in "<nN")])
    return f"CASE WHEN {text} = '' THEN NULL WHEN {untidy} OR {maybe_gap} THEN if({gap}, NULL, {tidy}) ELSE {text} END"


def _quick(raw: str, kind: str, cell: Cell, hours: bool) -> tuple[str, str]:
    """Return SQL for DuckDB's reading of a cell, and for whether that `{value}` is beyond doubt."""
    text = raw if kind == "VARCHAR" else f"{raw}::VARCHAR"
    if cell == "number" or hours:
        number = f"{raw}::DOUBLE" if _NUMERIC.fullmatch(kind) else f"TRY_CAST({text} AS DOUBLE)"
        if cell == "number":
            return number, "isfinite({value})"
        return f"TRY_CAST({number} * {HOUR} AS BIGINT)", f"abs({{value}}) < {_MOST_HOURS * HOUR}"
    # DuckDB would take "20-01-02" for the year 20, and "1:00 PM" for one in the morning.
    sound = f"{{value}} BETWEEN {_FIRST_SECOND} AND {_LAST_SECOND}"
    if kind == "DATE" or kind.startswith("TIMESTAMP"):
        return f"epoch_ms(TRY_CAST({raw} AS TIMESTAMP)) // 1000", sound
    sound += f" AND NOT (contains({text}, 'M') OR contains({text}, 'm'))"
    late = f" + {END_OF_DAY} * (strlen({text}) <= 10)::INTEGER" if cell == "time" else ""
    return f"epoch_ms(TRY_CAST({text} AS TIMESTAMP)) // 1000{late}", sound


def _read_odd_cells(extract: Extract, name: str, field: str, cell: Cell, column: str, delimiter: str) -> None:
    odd = f"odd_{field}"
    dated = cell != "number" and extract.layout.times != "hours"
    # Dates repeat far more than moments do, so a plain time of day is set aside, and added afterwards.
    spelling = f"regexp_replace({odd}, {_CLOCK}, '\\1')" if dated else odd
    clock = f"coalesce(epoch(nullif(regexp_extract({odd}, {_CLOCK}, 2), '')::TIME), 0)" if dated else "0"
    if dated and cell == "time":
        clock += f" + if(reading % {DAY} = 0 AND NOT contains({odd}, ':'), {END_OF_DAY}, 0)"
    found = extract.rows(
        f"SELECT {spelling}, count(*) FROM {name} WHERE {odd} IS NOT NULL GROUP BY 1 ORDER BY 1"
    )
    if not found:
        extract.run(f"ALTER TABLE {name} DROP {odd}")
        return
    texts, counts = map(list, zip(*found, strict=True))
    if cell == "number":
        # 1,234 and 1.234 are settled by the cells around them.
        usual = f"SELECT DISTINCT {field} FROM {name} WHERE {field} IS NOT NULL AND {odd} IS NULL ORDER BY 1 LIMIT 5000"
        texts += map(number_text, extract.column(usual))
    cells = pd.Series(texts, dtype=object, name=column)
    values = _interpreted(extract, cells, cell, delimiter)[: len(found)]
    extract.register("readings", pd.DataFrame({"spelling": cells[: len(found)], "reading": values}))
    extract.create(
        name,
        f"""SELECT {name}.* EXCLUDE ({odd})
                REPLACE (if({odd} IS NULL, {field}, (reading + {clock})::{_TYPES[cell]}) AS {field})
            FROM {name} LEFT JOIN readings ON {spelling} = spelling""",
    )
    if dated and (read := np.isfinite(values) @ np.array(counts)):
        place = f"{extract.file}, column {column!r}"
        extract.note("dates", place, f"{place}: read {read:,} dates in other spellings than year-month-day.")


def _interpreted(extract: Extract, cells: "pd.Series[Any]", cell: Cell, delimiter: str) -> Floats:
    """Read cells as numbers, or as times in seconds."""
    layout = extract.layout
    try:
        if cell == "number":
            return read_numbers(read_written(cells, NumberFormat(delimiter, layout.decimal)))
        if layout.times != "hours":
            moments = read_dates(cells, day_first=layout.day_first)
            return np.floor((moments - pd.Timestamp(0)).dt.total_seconds().to_numpy())
    except InputError as error:
        # A row number would count distinct cells, not rows of the file.
        problem = re.sub(r" in row \d+", "", str(error), count=1)
        settings = {key: f"{key} in the layout" for key in ("day_first", "decimal")}
        raise InputError(f"{extract.file}: {respelled(problem, settings)}") from None
    hours = read_numbers(cells)
    if (wrong := np.abs(hours) >= _MOST_HOURS).any():
        place, text = f"{extract.file}, column {cells.name!r}", cells[wrong].iloc[0]
        raise InputError(f"{place} has {text[:40]!r}, but the layout says that times are hours.")
    return np.round(hours * HOUR)


def _note_bare_dates(extract: Extract, name: str, field: str, cell: Cell, what: str) -> None:
    """Take a column that holds nothing but midnights for one of dates."""
    timed = extract.rows(f"SELECT 1 FROM {name} WHERE {field} % {DAY} NOT IN (0, {END_OF_DAY}) LIMIT 1")
    if timed or not extract.value(f"SELECT count({field}) FROM {name}"):
        return
    extract.dates_only.add(field)
    if cell == "time":
        extract.run(f"UPDATE {name} SET {field} = {field} + {END_OF_DAY} WHERE {field} % {DAY} = 0")
        message = f"{what}, so each counts from the end of its day."
        extract.note("dates", what, message, concern=field == "departure")
    elif field == "arrival":
        extract.note("dates", what, f"{what}, so each visit counts from midnight.", concern=True)


def load_linked(extract: Extract, table: LinkedFile, fields: Fields, lacking: str) -> bool:
    """Load `raw`, with the numbers of each record's `visit`, `patient` and `admission`. Orphans go."""
    links = [link for link in _LINKS if getattr(table, link)]
    identifiers: Fields = {f"{link}_text": (getattr(table, link), "text") for link in links}
    numbers = [
        f"{known}.{number}::INTEGER AS {link}" if link in links else f"NULL::INTEGER AS {link}"
        for link, (known, _, number) in _LINKS.items()
    ]
    joins = [f"LEFT JOIN {_LINKS[link][0]} ON {link}_text = {'.'.join(_LINKS[link][:2])}" for link in links]
    query = f"SELECT {', '.join(numbers)}, cells.* EXCLUDE ({', '.join(identifiers)}) FROM cells {' '.join(joins)}"
    if not load(extract, "raw", table, {**identifiers, **fields}, lacking=lacking, query=query):
        return False
    extract.delete_orphans("raw", f"coalesce({', '.join(links)}) IS NULL", by_visit=links == ["visit"])
    return True


def during_visits(name: str, table: LinkedFile) -> str:
    """Return a query that gives each record of `name` to its visit, with that visit's moments.

    `earliest` is the first moment at which the record may be used. A record that is found only
    through an admission betrays that there was one, so it must wait until after that decision.
    """
    routes = {
        "visit": "JOIN visits v ON v.visit = r.visit",
        "patient": """ASOF JOIN visits v ON v.patient = r.patient AND r.time >= v.arrival
            WHERE r.visit IS NULL
            AND r.time <= coalesce(v.left_hospital, CASE WHEN v.ongoing THEN r.time END, v.ward, v.departed, r.time)""",
        "admission": "JOIN visits v ON v.stay = r.admission WHERE r.visit IS NULL AND r.patient IS NULL",
    }
    return " UNION ALL ".join(
        f"""SELECT r.* EXCLUDE (visit), v.visit, v.arrival, v.triage, v.ed, v.ward,
                {"coalesce(v.ed, v.triage) + 1" if link == "admission" else "NULL::BIGINT"} AS earliest
            FROM {name} r {route}"""
        for link, route in routes.items()
        if getattr(table, link)
    )


def with_owners(name: str) -> str:
    """Return a query for the records of `name`, each with its patient, and its admission if it has one."""
    return f"""SELECT r.* REPLACE (coalesce(v.patient, r.patient, s.patient) AS patient,
                                   coalesce(r.admission, v.stay) AS admission)
               FROM {name} r LEFT JOIN visits v ON v.visit = r.visit LEFT JOIN stays s ON s.rowid = r.admission"""
