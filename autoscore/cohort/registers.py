"""The tables with one row for each visit, patient, admission or death."""

from autoscore.card.errors import InputError, listing
from autoscore.cohort.database import DAY, END_OF_DAY
from autoscore.cohort.extract import Extract
from autoscore.cohort.keys import one_row_each
from autoscore.cohort.layout import Described, column_of
from autoscore.cohort.loading import Cell, Fields, is_one_of, load

_DESCRIBED: dict[str, Cell] = {
    "birth_date": "start",
    "age": "number",
    "sex": "text",
    "ethnicity": "text",
    "arrival_mode": "text",
    "complaint": "text",
    "triage_level": "text",
    "period": "text",
}


def load_registers(extract: Extract) -> dict[str, list[str]]:
    """Make `raw_visits`, `raw_triage`, `raw_patients`, `people`, `stays` and `deaths`.

    Return the details of the patient that each of the first three holds, under its initial.
    """
    described = {"v": _load_visits(extract)}
    extract.database.create("people", "SELECT DISTINCT patient_id FROM raw_visits")
    described |= {"t": _load_triage(extract), "p": _load_patients(extract)}
    _load_stays(extract)
    _load_deaths(extract)
    return described


def _descriptions(table: Described) -> Fields:
    own = {name: (getattr(table, name), cell) for name, cell in _DESCRIBED.items() if getattr(table, name)}
    return own | {f"other_{name}": (column, "text") for name, column in table.other.items()}


def _load_visits(extract: Extract) -> list[str]:
    table, database = extract.layout.visits, extract.database
    fields: Fields = {
        "visit_id": (table.visit, "text"),
        "patient_id": (table.patient, "text"),
        "admission_id": (table.admission, "text"),
        "arrival": (table.arrival, "start"),
        "departure": (table.departure, "time"),
        "disposition": (table.disposition, "text"),
    }
    fields |= {name: (getattr(table, name), "start") for name in ("triage", "seen", "decision")}
    load(extract, "raw_visits", table, fields | _descriptions(table))
    if not table.arrival:
        database.run("UPDATE raw_visits SET arrival = 0")
    one_row_each(extract, "raw_visits", "visit_id")
    for step, name in (("No patient", "patient_id"), ("No arrival time", "arrival")):
        extract.remove(
            step, database.value(f"DELETE FROM raw_visits WHERE {name} IS NULL"), concern_from=0.01
        )
    if not extract.flow[-1].remaining:
        raise InputError(
            f"{extract.flow[-1].table} has no visit with an identifier, a patient and an arrival."
        )
    return list(_descriptions(table))


def _load_triage(extract: Extract) -> list[str]:
    table = extract.layout.triage
    fields = _descriptions(table) if table else {}
    key: Fields = {"visit_id": (column_of(table, "visit"), "text")}
    if not load(extract, "raw_triage", table, key | fields, lacking=listing(fields) if table else ""):
        return []
    one_row_each(extract, "raw_triage", "visit_id", among="raw_visits")
    return list(fields)


def _load_patients(extract: Extract) -> list[str]:
    table = extract.layout.patients
    fields = _descriptions(table) if table else {}
    more: Fields = {
        "patient_id": (column_of(table, "patient"), "text"),
        "age_year": (column_of(table, "age_year"), "number"),
    }
    if not load(extract, "raw_patients", table, more | fields, lacking=listing(fields) if table else ""):
        return []
    one_row_each(extract, "raw_patients", "patient_id", among="people")
    return list(fields)


def _load_stays(extract: Extract) -> None:
    """Make `stays`: the admissions on file, and those known only from a visit."""
    table, database = extract.layout.admissions, extract.database
    fields: Fields = {
        "admission_id": (column_of(table, "admission"), "text"),
        "patient_id": (column_of(table, "patient"), "text"),
        "visit_id": (column_of(table, "visit"), "text"),
        "began": (column_of(table, "start"), "start"),
        "ended": (column_of(table, "end"), "time"),
        "death": (column_of(table, "death"), "time"),
        "status": (column_of(table, "status"), "text"),
    }
    lacking = "past admissions, the ward stage and outcomes in hospital"
    died = "NULL::BOOLEAN"
    if load(extract, "raw_stays", table, fields, lacking=lacking) and table:
        extract.holds.add("admissions")
        one_row_each(extract, "raw_stays", "admission_id")
        orphans = "DELETE FROM raw_stays WHERE NOT coalesce(patient_id IN (FROM people), false)"
        extract.remove("No such patient among the visits", database.value(orphans), concern_from=0.9)
        died = is_one_of(database, "raw_stays", "status", table.died)
        # The discharge of a patient who died is often stamped at midnight.
        database.run(f"UPDATE raw_stays SET ended = death WHERE {died} AND death IS NOT NULL")
        if backwards := database.value("SELECT count(*) FROM raw_stays WHERE ended < began"):
            message = f"{backwards:,} admissions end before they begin, so their end counts as unknown."
            extract.note("backwards", "admissions", message)
        if table.status and not database.value(f"SELECT bool_or({died}) FROM raw_stays"):
            message = f"No admission has the status {listing(table.died)}. Check `died` in the layout."
            extract.note("unmatched", "admissions", message, concern=True)
    database.create(
        "stays",
        f"""SELECT admission_id, people.rowid::INTEGER AS patient, visit_id, began, {died} AS died,
                CASE WHEN ended >= began THEN ended END AS ended,
                began IS NOT NULL AND ended IS NULL AND died IS NOT true AS ongoing
            FROM raw_stays JOIN people USING (patient_id)
            UNION ALL BY NAME
            SELECT admission_id, arg_min(people.rowid, (arrival, visit_id))::INTEGER AS patient
            FROM (FROM raw_visits ANTI JOIN raw_stays USING (admission_id)) JOIN people USING (patient_id)
            WHERE admission_id IS NOT NULL GROUP BY admission_id""",
    )


def _load_deaths(extract: Extract) -> None:
    """Make `deaths`. A time of death in hospital is preferred to the register's, which may be only a date."""
    table, database = extract.layout.deaths, extract.database
    fields: Fields = {
        "patient_id": (column_of(table, "patient"), "text"),
        "earliest": (column_of(table, "time"), "start"),
    }
    if load(extract, "raw_deaths", table, fields, lacking="deaths within a number of days"):
        extract.holds.add("deaths")
        extract.remove("No date of death", database.value("DELETE FROM raw_deaths WHERE earliest IS NULL"))
        one_row_each(extract, "raw_deaths", "patient_id", among="people", keep_earliest=True)
    # Registers mix dates with times, and often write a date as its midnight.
    undated = "false" if extract.layout.times == "hours" else f"earliest % {DAY} = 0"
    in_ed = is_one_of(database, "raw_visits", "disposition", extract.layout.visits.died)
    database.create(
        "deaths",
        f"""WITH register AS (
                SELECT people.rowid AS patient, earliest, earliest + if({undated}, {END_OF_DAY}, 0) AS latest
                FROM raw_deaths JOIN people USING (patient_id)),
            witnessed AS (
                SELECT patient, ended FROM stays WHERE died
                UNION ALL SELECT people.rowid, greatest(arrival, departure)
                FROM (FROM raw_visits WHERE {in_ed}) JOIN people USING (patient_id))
            SELECT patient, earliest,
                if(ended // {DAY} = latest // {DAY}, least(ended, latest), coalesce(ended, latest)) AS death
            FROM register FULL JOIN (SELECT patient, min(ended) AS ended FROM witnessed GROUP BY patient)
            USING (patient)""",
    )
