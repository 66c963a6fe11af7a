"""The table `visits`: every visit with its patient, its admission, and the moments at which it is scored.

Visits that cleaning removes stay in the table, marked `removed`, since they are still the patient's history.
"""

from datetime import date, timedelta

from autoscore.card.errors import InputError, listing
from autoscore.cohort.extract import (
    DAY,
    END_OF_DAY,
    HOUR,
    MINUTE,
    NEVER,
    Extract,
    Removal,
    first_removal,
    timestamp,
)
from autoscore.cohort.layout import PatientDetails, column_of
from autoscore.cohort.loading import Cell, Fields, load
from autoscore.data.columns import meaning_among

OLDEST = 120
_EPOCH = date(1970, 1, 1)

_DETAILS: dict[str, Cell] = {
    "birth_date": "start",
    "age": "number",
    "sex": "text",
    "ethnicity": "text",
    "arrival_mode": "text",
    "complaint": "text",
    "triage_level": "text",
    "period": "text",
}


def link_visits(extract: Extract) -> None:
    """Make `visits`, and the tables `people` and `stays` by which other records are linked."""
    # The details of the patient that each table holds, under its alias in the join.
    details_of = {"v": _load_visits(extract)}
    extract.create("people", "SELECT DISTINCT patient_id FROM raw_visits")
    details_of["t"] = _load_details(extract, "raw_triage", extract.layout.triage, "visit", "raw_visits")
    details_of["p"] = _load_details(extract, "raw_patients", extract.layout.patients, "patient", "people")
    _load_stays(extract)
    _load_deaths(extract)
    youngest = extract.layout.minimum_age
    removals = [
        Removal("Departure before arrival", "departure < arrival", concern_from=0.01),
        Removal("Arrival after the patient's death", "death < arrival", concern_from=0.01),
        Removal(f"Younger than {youngest}", f"age < {youngest}"),
        Removal("Left before a decision", "disposition = 'left'"),
        Removal("Disposition not recorded, or not in the layout", "disposition = 'unknown'"),
    ]
    _join(extract, details_of, removals)
    extract.drop("raw_visits", "raw_triage", "raw_patients", "raw_stays", "raw_deaths")
    extract.count_removals("Cohort", "Visits", "SELECT removed FROM visits", removals)
    if not extract.remaining:
        steps = "; ".join(
            f"{step.step.lower()}: {step.removed:,}" for step in extract.flow[-5:] if step.removed
        )
        raise InputError(f"Cleaning left no visits ({steps}). Check the layout against the tables.")
    _note_doubts(extract)


def _disposition(extract: Extract) -> str:
    table = extract.layout.visits
    if not (table.disposition or table.admission or "admissions" in extract.holds):
        return "'unstated'"
    extract.holds.add("disposition")
    if not table.disposition:
        return "if(coalesce(v.admission_id, s.admission_id) IS NULL, 'discharged', 'admitted')"
    meaning = meaning_among({value: kind for kind, values in table.dispositions.items() for value in values})
    found = extract.column(
        "SELECT DISTINCT disposition FROM raw_visits WHERE disposition IS NOT NULL ORDER BY 1"
    )
    if unlisted := [text for text in found if not meaning(text)]:
        message = (
            f"The layout does not say what the disposition {listing(unlisted)} means, so those visits were left "
            "out. List each under admitted, discharged, transferred, died or left."
        )
        extract.note("unmatched", "disposition", message, concern=True)
    translation = extract.translated("raw_visits", "disposition", meaning, "VARCHAR")
    return f"coalesce({translation}, 'unknown')"


def _age(details_of: dict[str, list[str]]) -> str:
    arrival = timestamp("arrival")
    ages = [f"{alias}.age" for alias in "vt" if "age" in details_of[alias]]
    for alias in (alias for alias, names in details_of.items() if "birth_date" in names):
        born = timestamp(f"{alias}.birth_date")
        early = f"month({arrival}) * 100 + day({arrival}) < month({born}) * 100 + day({born})"
        ages.append(f"year({arrival}) - year({born}) - ({early})::INTEGER")
    if "age" in details_of["p"]:
        ages.append(f"p.age + year({arrival}) - p.age_year")
    return f"coalesce({', '.join([*ages, 'NULL'])})::DOUBLE"


def _follow_up(extract: Extract) -> str:
    """Return the last moment at which a death or a return would have been recorded."""
    layout = extract.layout
    if layout.follow_up_ends:
        return str(((layout.follow_up_ends - _EPOCH).days + 1) * DAY)
    if layout.times != "dates" or layout.follow_up_days is not None:
        latest = "max(greatest(arrival, departure, last_discharge)) OVER (PARTITION BY patient)"
        return f"{latest} + {(layout.follow_up_days or 0) * DAY}"
    last = extract.value("SELECT max(arrival) FROM raw_visits")
    day = _EPOCH + timedelta(seconds=last)
    message = f"Follow-up is taken to end with the last arrival, on {day}. If not, set `follow_up_ends`."
    extract.note("follow_up", "follow_up_ends", message)
    return str(last)


def _join(extract: Extract, details_of: dict[str, list[str]], removals: list[Removal]) -> None:
    layout = extract.layout
    names = dict.fromkeys(name for each in details_of.values() for name in each)
    details = "".join(
        f"coalesce({', '.join(f'{alias}.{name}' for alias in details_of if name in details_of[alias])}) AS {name}, "
        for name in names
        if name not in ("age", "birth_date")
    )
    extract.details = {"age" if name == "birth_date" else name for name in names}
    link = "admission_id" if layout.visits.admission else "visit_id"
    stays = "SELECT rowid::INTEGER AS stay, * FROM stays"
    if link == "visit_id":  # A visit's admission is its first.
        stays += " QUALIFY row_number() OVER (PARTITION BY visit_id ORDER BY began, admission_id) = 1"
    extract.create(
        "visits",
        f"""WITH linked AS (
            SELECT v.rowid::INTEGER AS visit, v.visit_id, v.patient_id, people.rowid::INTEGER AS patient, s.stay,
                {details} {_age(details_of)} AS stated_age, {_disposition(extract)} AS disposition,
                arrival, v.triage AS stated_triage, seen, decision AS decided, departure,
                began, coalesce(s.ended, CASE WHEN died AND death >= began THEN death END) AS ended,
                died, ongoing, death AS registered, earliest, last_discharge
            FROM raw_visits v JOIN people USING (patient_id)
            LEFT JOIN raw_triage t ON t.visit_id = v.visit_id
            LEFT JOIN raw_patients p ON p.patient_id = v.patient_id
            LEFT JOIN ({stays}) s ON s.{link} = v.{link} AND s.patient = people.rowid
            LEFT JOIN deaths d ON d.patient = people.rowid
            LEFT JOIN (SELECT patient, max(ended) AS last_discharge FROM stays GROUP BY 1) l
                ON l.patient = people.rowid
        ), timed AS (
            SELECT *, disposition = 'admitted' AS admitted, {_follow_up(extract)} AS followed,
                CASE WHEN stated_age BETWEEN 0 AND {OLDEST} THEN stated_age END AS age,
                CASE WHEN departure >= arrival THEN departure END AS departed,
                least(departed, CASE WHEN decided >= arrival THEN decided
                                     WHEN admitted AND began >= arrival THEN began END) AS ed,
                CASE WHEN stated_triage >= arrival THEN least(stated_triage, ed) END AS triaged,
                least(ed, coalesce(triaged, arrival) + {layout.triage_minutes * MINUTE}) AS triage,
                CASE WHEN admitted AND began IS NOT NULL THEN greatest(began, ed, arrival) + {24 * HOUR} END AS ward,
                CASE WHEN ended >= arrival THEN greatest(ended, departed)
                     WHEN NOT admitted AND ongoing IS NOT true THEN departed END AS left_hospital,
                disposition = 'died' OR coalesce(died, earliest <= left_hospital
                    AND (began IS NOT NULL OR disposition = 'unstated'), false) AS died_in_hospital,
                -- A death on the ward with no date is put at NEVER: it happened, but within no known time.
                CASE WHEN NOT died_in_hospital THEN registered
                     WHEN admitted THEN least(registered, left_hospital, {NEVER})
                     ELSE coalesce(least(registered, left_hospital), arrival) END AS death,
                -- Until when an event in hospital would have been recorded.
                CASE WHEN ongoing THEN followed
                     WHEN disposition = 'transferred' OR (admitted AND left_hospital IS NULL) THEN departed
                     WHEN left_hospital IS NOT NULL OR disposition IN ('discharged', 'died') THEN {NEVER}
                END AS watched
            FROM linked
        )
        SELECT * EXCLUDE (died, registered, earliest, last_discharge, departure), {first_removal(removals)} AS removed
        FROM timed""",
    )


def _note_doubts(extract: Extract) -> None:
    doubts = {
        "have an impossible age, which counts as not recorded": "age IS NULL AND stated_age IS NOT NULL",
        "have no age, and were kept as adults": "stated_age IS NULL",
        "have a triage time outside the visit, which was not used": "stated_triage IS DISTINCT FROM triaged",
    }
    if "ed" in extract.stages:
        doubts["have no time of decision or departure, so are not in the ED stage"] = "ed IS NULL"
    if "admissions" in extract.holds:
        doubts["ended in an admission that is not on file, so their outcomes in hospital are unknown"] = (
            "admitted AND began IS NULL"
        )
    for doubt, rule in doubts.items():
        if count := extract.value(f"SELECT count(*) FROM visits WHERE removed IS NULL AND ({rule})"):
            extract.note(
                "doubtful", "visits", f"{count:,} visits {doubt}.", concern=count > 0.05 * extract.remaining
            )


def _details(table: PatientDetails) -> Fields:
    own = {name: (getattr(table, name), cell) for name, cell in _DETAILS.items() if getattr(table, name)}
    return own | {f"other_{name}": (column, "text") for name, column in table.other.items()}


def _load_visits(extract: Extract) -> list[str]:
    table = extract.layout.visits
    fields: Fields = {
        "visit_id": (table.visit, "text"),
        "patient_id": (table.patient, "text"),
        "admission_id": (table.admission, "text"),
        "arrival": (table.arrival, "start"),
        "departure": (table.departure, "time"),
        "disposition": (table.disposition, "text"),
    }
    fields |= {name: (getattr(table, name), "start") for name in ("triage", "seen", "decision")}
    load(extract, "raw_visits", table, fields | _details(table))
    if not table.arrival:
        extract.run("UPDATE raw_visits SET arrival = 0")
    _one_row_each(extract, "raw_visits", "visit_id")
    for step, name in (("No patient", "patient_id"), ("No arrival time", "arrival")):
        extract.delete(step, "raw_visits", f"{name} IS NULL", concern_from=0.01)
    if not extract.remaining:
        raise InputError(f"{extract.file} has no visit with an identifier, a patient and an arrival.")
    return list(_details(table))


def _load_details(
    extract: Extract, name: str, table: PatientDetails | None, link: str, among: str
) -> list[str]:
    details = _details(table) if table else {}
    fields: Fields = {
        f"{link}_id": (column_of(table, link), "text"),
        "age_year": (column_of(table, "age_year"), "number"),
    }
    if not load(extract, name, table, fields | details, lacking=listing(details) if table else ""):
        return []
    _one_row_each(extract, name, f"{link}_id", among=among)
    return list(details)


def _load_stays(extract: Extract) -> None:
    """Make `stays`: the admissions on file, and those known only from a visit."""
    table = extract.layout.admissions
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
        _one_row_each(extract, "raw_stays", "admission_id")
        orphan = "NOT coalesce(patient_id IN (FROM people), false)"
        extract.delete("No such patient among the visits", "raw_stays", orphan, concern_from=0.9)
        died = extract.is_one_of("raw_stays", "status", table.died)
        # The discharge of a patient who died is often stamped at midnight.
        extract.run(f"UPDATE raw_stays SET ended = death WHERE {died} AND death IS NOT NULL")
        if backwards := extract.value("SELECT count(*) FROM raw_stays WHERE ended < began"):
            message = f"{backwards:,} admissions end before they begin, so their end counts as unknown."
            extract.note("backwards", "admissions", message)
        if table.status and not extract.value(f"SELECT bool_or({died}) FROM raw_stays"):
            message = f"No admission has the status {listing(table.died)}. Check `died` in the layout."
            extract.note("unmatched", "admissions", message, concern=True)
    extract.create(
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
    table = extract.layout.deaths
    fields: Fields = {
        "patient_id": (column_of(table, "patient"), "text"),
        "earliest": (column_of(table, "time"), "start"),
    }
    if load(extract, "raw_deaths", table, fields, lacking="deaths within a number of days"):
        extract.holds.add("deaths")
        extract.delete("No date of death", "raw_deaths", "earliest IS NULL")
        _one_row_each(extract, "raw_deaths", "patient_id", among="people", keep_earliest=True)
    # Registers mix dates with times, and often write a date as its midnight.
    undated = "false" if extract.layout.times == "hours" else f"earliest % {DAY} = 0"
    in_ed = extract.is_one_of("raw_visits", "disposition", extract.layout.visits.died)
    extract.create(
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


def _one_row_each(
    extract: Extract, table: str, key: str, *, among: str = "", keep_earliest: bool = False
) -> None:
    """Leave one row for each key. Rows that share a key and disagree all go, since none can be trusted."""
    what = key.removesuffix("_id")
    extract.delete(f"No {what} identifier", table, f"{key} IS NULL", concern_from=0.01)
    extract.create("repeated", f"SELECT {key} FROM {table} GROUP BY {key} HAVING count(*) > 1")
    versions = extract.create("versions", f"SELECT DISTINCT * FROM {table} WHERE {key} IN (FROM repeated)")
    extract.removed(
        "Repeated row", extract.value(f"DELETE FROM {table} WHERE {key} IN (FROM repeated)") - versions
    )
    rank = f"count(*) OVER (PARTITION BY {key})"
    if keep_earliest:
        rank = f"row_number() OVER (PARTITION BY {key} ORDER BY earliest)"
    clashes = versions - extract.value(f"INSERT INTO {table} FROM versions QUALIFY {rank} = 1")
    if clashes > max(10, extract.remaining / 2):
        example = extract.column(
            f"SELECT {key} FROM versions GROUP BY 1 HAVING count(*) > 1 ORDER BY 1 LIMIT 3"
        )
        raise InputError(
            f"{extract.file} should have one row for each {what}, but {clashes:,} rows share theirs with a "
            f"different row, such as {listing(example)}. Check `{what}` in the layout."
        )
    extract.removed(f"Same {what} as a row that says otherwise", clashes, concern_from=0)
    if among:
        extract.delete_orphans(table, f"{key} NOT IN (SELECT {key} FROM {among})", by_visit=what == "visit")
    extract.drop("repeated", "versions")
