"""Giving a record to its visit, its patient and its admission."""

from autoscore.cohort.extract import Extract
from autoscore.cohort.layout import LinkedFile
from autoscore.cohort.loading import Fields, load

# For each link: the table that knows the identifier, its column there, and the number that replaces it.
_LINKS = {
    "visit": ("visits", "visit_id", "visit"),
    "patient": ("people", "patient_id", "rowid"),
    "admission": ("stays", "admission_id", "rowid"),
}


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
