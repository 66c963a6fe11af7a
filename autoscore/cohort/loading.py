"""Reading a table's cells as identifiers, text, numbers and times, and linking its rows by their identifiers.

DuckDB reads the plainest spellings itself. Every other distinct cell goes through the rules that all of
autoscore follows, so a file means here what it means to `build` and `score`.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd

from autoscore.card.cells import NOT_RECORDED, Floats, number_text, numbers_in, read_numbers
from autoscore.card.errors import InputError, listing
from autoscore.cohort.database import (
    DAY,
    END_OF_DAY,
    HOUR,
    UNPARSED,
    Database,
    OpenedFile,
    find_file,
    in_memory,
    listed,
    literal,
    streamed,
)
from autoscore.cohort.extract import Extract
from autoscore.cohort.layout import LinkedFile, Table
from autoscore.data.columns import meaning_among
from autoscore.data.dates import read_dates
from autoscore.data.files.grid import CellGrid, typed_columns

# A "name" is left as written, for Python to interpret; a "code" keeps a final .0. A bare date stands for the
# end of its day, when all of it is known, except in a "start" column.
Cell = Literal["text", "code", "name", "number", "time", "start"]
Fields = dict[str, tuple[str | None, Cell]]

_TYPES = {"number": "DOUBLE", "time": "BIGINT", "start": "BIGINT"}
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE")
_FIRST_SECOND, _LAST_SECOND = (int(pd.Timestamp(year).timestamp()) for year in ("1800", "2261"))
_MOST_HOURS = 10**7
_CLOCK = literal("([0-9]) +((?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9])?)$")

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
    path = find_file(extract.folder, table.file) if table else None
    if table is None or path is None:
        _absent(extract, table, lacking)
        empty = ", ".join(
            f"NULL::{_TYPES.get(cell, 'VARCHAR')} AS {field}" for field, (_, cell) in fields.items()
        )
        extract.database.create(name, f"SELECT {empty} WHERE false")
        return False
    file = path.relative_to(extract.folder).as_posix() if path.is_relative_to(extract.folder) else path.name
    wanted = list(dict.fromkeys(column for column, _ in fields.values() if column))
    rows, source = None, None
    # Whatever DuckDB cannot parse goes to our own reader, which mends it or says what is wrong.
    with suppress(*UNPARSED):
        if source := streamed(extract.database, path, wanted):
            rows = _read(extract, name, source, fields, query)
    if rows is None or source is None:
        source = in_memory(extract.database, path, wanted)
        rows = _read(extract, name, source, fields, query)
    extract.begin(file, rows)
    if source.in_utc:
        message = f"{file} has times in UTC. Unless the hospital keeps UTC, export them in local time."
        extract.note("dates", file, message, concern=True)
    for field, (column, cell) in fields.items():
        if not column or cell not in _TYPES:
            continue
        _read_odd_cells(extract, name, field, cell, f"{file}, column {column!r}", source.delimiter)
        if cell != "number" and extract.layout.times != "hours":
            _note_bare_dates(extract, name, field, cell, f"{file} gives {column!r} as dates without times")
    if not rows and lacking:
        extract.note("absent", file, f"{file} has no rows, which leaves out {lacking}.", concern=True)
    return bool(rows)


def can_wait(extract: Extract, table: Table) -> bool:
    """Say whether a table for the later stages may go unread. An absent one is still reported."""
    return extract.triage_only and find_file(extract.folder, table.file) is not None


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


def _read(extract: Extract, name: str, source: OpenedFile, fields: Fields, query: str) -> int:
    """Make the table, with each number or time that is in doubt left as text in a column odd_<field>."""
    first, second = ["*"], []
    for field, (column, cell) in fields.items():
        if not column:
            second.append(f"NULL::{_TYPES.get(cell, 'VARCHAR')} AS {field}")
            continue
        raw, kind = source.columns[column]
        if cell not in _TYPES:
            second.append(f"{_text(raw, kind, cell)} AS {field}")
            continue
        reading, sound = _quick(raw, kind, cell, extract.layout.times == "hours")
        sound = sound.format(value=f"read_{field}")
        if cell == "number" and source.delimiter != ",":
            sound += f" AND {raw} NOT LIKE '%.___'"
        first.append(f"{reading} AS read_{field}")
        second.append(
            f"read_{field} AS {field}, if({sound}, NULL, nullif({raw}::VARCHAR, '')) AS odd_{field}"
        )
    cells = f"SELECT {', '.join(second)} FROM (SELECT {', '.join(first)} FROM {source.sql})"
    return extract.database.create(name, f"WITH cells AS ({cells}) {query or 'FROM cells'}")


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


def _read_odd_cells(extract: Extract, name: str, field: str, cell: Cell, place: str, delimiter: str) -> None:
    database, odd = extract.database, f"odd_{field}"
    dated = cell != "number" and extract.layout.times != "hours"
    # Dates repeat far more than moments do, so a plain time of day is set aside, and added afterwards.
    spelling = f"regexp_replace({odd}, {_CLOCK}, '\\1')" if dated else odd
    clock = f"coalesce(epoch(nullif(regexp_extract({odd}, {_CLOCK}, 2), '')::TIME), 0)" if dated else "0"
    if dated and cell == "time":
        clock += f" + if(reading % {DAY} = 0 AND NOT contains({odd}, ':'), {END_OF_DAY}, 0)"
    found = database.rows(
        f"SELECT {spelling}, count(*) FROM {name} WHERE {odd} IS NOT NULL GROUP BY 1 ORDER BY 1"
    )
    if not found:
        database.run(f"ALTER TABLE {name} DROP {odd}")
        return
    texts, counts = map(list, zip(*found, strict=True))
    if cell == "number":
        usual = database.column(
            f"SELECT DISTINCT {field} FROM {name} WHERE {field} IS NOT NULL AND {odd} IS NULL ORDER BY 1 LIMIT 5000"
        )
        values = _numbers([*texts, *map(number_text, usual)], delimiter)[: len(texts)]
    else:
        values = _seconds(extract, texts, place)
    database.register(
        "readings", pd.DataFrame({"spelling": pd.Series(texts, dtype=object), "reading": values})
    )
    database.create(
        name,
        f"""SELECT {name}.* EXCLUDE ({odd})
                REPLACE (if({odd} IS NULL, {field}, (reading + {clock})::{_TYPES[cell]}) AS {field})
            FROM {name} LEFT JOIN readings ON {spelling} = spelling""",
    )
    if dated and (read := np.isfinite(values) @ np.array(counts)):
        extract.note("dates", place, f"{place}: read {read:,} dates in other spellings than year-month-day.")


def _numbers(texts: list[str], delimiter: str) -> Floats:
    """Read a column's cells together, since 1,234 and 1.234 are settled by the cells around them."""
    grid = CellGrid.of_rows(["row", "cell"], [["0", text] for text in texts], delimiter)
    return read_numbers(typed_columns(grid, [1])[0])


def _seconds(extract: Extract, texts: list[str], place: str) -> Floats:
    if extract.layout.times == "hours":
        hours = numbers_in(texts)
        if (wrong := np.abs(hours) >= _MOST_HOURS).any():
            raise InputError(
                f"{place} has {texts[wrong.argmax()][:40]!r}, but the layout says that times are hours."
            )
        return np.round(hours * HOUR)
    try:
        moments = read_dates(pd.Series(texts, dtype=object), day_first=extract.layout.day_first)
    except InputError as error:
        # Its row number counts distinct cells, not rows of the file.
        problem = (
            re.sub(r" in row \d+", "", str(error), count=1)
            .replace("'The date'", "a date")
            .replace("In 'the dates', ", "")
            .replace("with `day_first`", "with day_first in the layout")
        )
        raise InputError(f"{place}: {problem}") from None
    return np.floor((moments - pd.Timestamp(0)).dt.total_seconds().to_numpy())


def _note_bare_dates(extract: Extract, name: str, field: str, cell: Cell, what: str) -> None:
    """Take a column that holds nothing but midnights for one of dates."""
    database = extract.database
    timed = database.rows(f"SELECT 1 FROM {name} WHERE {field} % {DAY} NOT IN (0, {END_OF_DAY}) LIMIT 1")
    if timed or not database.value(f"SELECT count({field}) FROM {name}"):
        return
    extract.holds.add(f"undated:{field}")
    if cell == "time":
        database.run(f"UPDATE {name} SET {field} = {field} + {END_OF_DAY} WHERE {field} % {DAY} = 0")
        message = f"{what}, so each counts from the end of its day."
        extract.note("dates", what, message, concern=field == "departure")
    elif field == "arrival":
        extract.note("dates", what, f"{what}, so each visit counts from midnight.", concern=True)


def is_one_of(database: Database, rows: str, column: str, values: Iterable[str]) -> str:
    """Return SQL for whether a cell is among the values that a layout lists."""
    listed_as = meaning_among(dict.fromkeys(values, "listed"))
    return translated(database, rows, column, lambda text: bool(listed_as(text)), "BOOLEAN")


def translated(
    database: Database, rows: str, column: str, meaning: Callable[[str], object], kind: str
) -> str:
    """Return SQL that gives each distinct text in a column its `meaning`, of which there are few."""
    spellings: dict[object, list[str]] = {}
    for text in database.column(
        f"SELECT DISTINCT {column} FROM {rows} WHERE {column} IS NOT NULL ORDER BY 1"
    ):
        spellings.setdefault(meaning(text), []).append(literal(text))
    cases = "".join(
        f" WHEN {column} IN ({', '.join(texts)}) THEN {literal(str(value))}::{kind}"
        for value, texts in spellings.items()
        if value is not None
    )
    return f"CASE{cases} END" if cases else f"NULL::{kind}"


def one_row_each(
    extract: Extract, table: str, key: str, *, among: str = "", keep_earliest: bool = False
) -> None:
    """Leave one row for each key. Rows that share a key and disagree all go, since none can be trusted."""
    database, file, what = extract.database, extract.flow[-1].table, key.removesuffix("_id")
    blank = database.value(f"DELETE FROM {table} WHERE {key} IS NULL")
    extract.remove(f"No {what} identifier", blank, concern_from=0.01)
    database.create("repeated", f"SELECT {key} FROM {table} GROUP BY {key} HAVING count(*) > 1")
    versions = database.create("versions", f"SELECT DISTINCT * FROM {table} WHERE {key} IN (FROM repeated)")
    extract.remove(
        "Repeated row", database.value(f"DELETE FROM {table} WHERE {key} IN (FROM repeated)") - versions
    )
    rank = f"count(*) OVER (PARTITION BY {key})"
    if keep_earliest:
        rank = f"row_number() OVER (PARTITION BY {key} ORDER BY earliest)"
    clashes = versions - database.value(f"INSERT INTO {table} FROM versions QUALIFY {rank} = 1")
    if clashes > max(10, extract.flow[-1].remaining / 2):
        example = database.column(
            f"SELECT {key} FROM versions GROUP BY 1 HAVING count(*) > 1 ORDER BY 1 LIMIT 3"
        )
        raise InputError(
            f"{file} should have one row for each {what}, but {clashes:,} rows share theirs with a different row, "
            f"such as {listing(example)}. Check `{what}` in the layout."
        )
    extract.remove(f"Same {what} as a row that says otherwise", clashes, concern_from=0)
    if among:
        orphans = database.value(f"DELETE FROM {table} WHERE {key} NOT IN (SELECT {key} FROM {among})")
        _count_orphans(extract, orphans, by_visit=what == "visit")
    database.drop("repeated", "versions")


def _count_orphans(extract: Extract, orphans: int, *, by_visit: bool) -> None:
    """Tables of patients and admissions often cover the whole hospital, so their orphans are less surprising."""
    concern_from = 0.05 if by_visit else 0.9
    last = extract.flow[-1]
    if orphans == last.remaining > 10:
        raise InputError(
            f"No row of {last.table} belongs to a known visit, patient or admission. Check the layout, and that "
            "identifiers are spelt the same in each file: a spreadsheet drops leading zeros."
        )
    extract.remove("No such visit, patient or admission", orphans, concern_from=concern_from)


def load_linked(extract: Extract, name: str, table: LinkedFile, fields: Fields, lacking: str) -> bool:
    """Load records with the numbers of their `visit`, `patient` and `admission`. Orphans go, and are counted."""
    links = [link for link in _LINKS if getattr(table, link)]
    identifiers: Fields = {f"{link}_text": (getattr(table, link), "text") for link in links}
    numbers = [
        f"{known}.{number}::INTEGER AS {link}" if link in links else f"NULL::INTEGER AS {link}"
        for link, (known, _, number) in _LINKS.items()
    ]
    joins = [f"LEFT JOIN {_LINKS[link][0]} ON {link}_text = {'.'.join(_LINKS[link][:2])}" for link in links]
    query = f"SELECT {', '.join(numbers)}, cells.* EXCLUDE ({', '.join(identifiers)}) FROM cells {' '.join(joins)}"
    if not load(extract, name, table, {**identifiers, **fields}, lacking=lacking, query=query):
        return False
    orphans = extract.database.value(f"DELETE FROM {name} WHERE coalesce({', '.join(links)}) IS NULL")
    _count_orphans(extract, orphans, by_visit=links == ["visit"])
    return True


def during_visits(name: str, table: LinkedFile, columns: str, more: str = "") -> str:
    """Return a query that gives each record of `name` to its visit, `v`, and selects `columns` and `more`.

    `{earliest}` in `columns` is the first moment at which the record may be used. A record that is found only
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
        f"SELECT {columns.format(earliest='coalesce(v.ed, v.triage) + 1' if link == 'admission' else 'NULL')} "
        f", {more} FROM {name} r {route}"
        for link, route in routes.items()
        if getattr(table, link)
    )


def with_owners(name: str) -> str:
    """Return a query for the records of `name`, each with its patient, and its admission if it has one."""
    return f"""SELECT r.* REPLACE (coalesce(v.patient, r.patient, s.patient) AS patient,
                                   coalesce(r.admission, v.stay) AS admission)
               FROM {name} r LEFT JOIN visits v ON v.visit = r.visit LEFT JOIN stays s ON s.rowid = r.admission"""
