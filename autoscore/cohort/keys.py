"""Linking records by their identifiers, and counting those that cannot be linked."""

from autoscore.card.errors import InputError, listing
from autoscore.cohort.extract import Extract
from autoscore.cohort.layout import Linked
from autoscore.cohort.loading import Fields, load

# For each link: the table that knows the identifier, its column there, and the number that replaces it.
_LINKS = {
    "visit": ("visits", "visit_id", "visit"),
    "patient": ("people", "patient_id", "rowid"),
    "admission": ("stays", "admission_id", "rowid"),
}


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


def load_linked(extract: Extract, name: str, table: Linked, fields: Fields, lacking: str) -> bool:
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


def during_visits(name: str, table: Linked, columns: str, more: str = "") -> str:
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
