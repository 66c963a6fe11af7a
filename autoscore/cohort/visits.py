"""The table `visits`: every visit with its patient, its admission, and the moments at which it is scored.

Visits that cleaning removes stay in the table, marked `removed`, since they are still the patient's history.
"""

from datetime import date, timedelta

from autoscore.card.errors import InputError, listing
from autoscore.cohort.database import DAY, HOUR, MINUTE, NEVER, first_true, timestamp
from autoscore.cohort.extract import Extract
from autoscore.cohort.layout import choice_key
from autoscore.cohort.loading import translated
from autoscore.cohort.registers import load_registers

OLDEST = 120
_EPOCH = date(1970, 1, 1)

_REMOVALS = {
    "Departure before arrival": "departure < arrival",
    "Arrival after the patient's death": "death < arrival",
    "Younger than {minimum_age}": "age < {minimum_age}",
    "Left before a decision": "disposition = 'left'",
    "Disposition not recorded, or not in the layout": "disposition = 'unknown'",
}


def link_visits(extract: Extract) -> None:
    """Make `visits`, and the tables `people` and `stays` by which other records are linked."""
    described = load_registers(extract)
    _join(extract, described)
    extract.database.drop("raw_visits", "raw_triage", "raw_patients", "raw_stays", "raw_deaths")
    _count_removals(extract)


def _disposition(extract: Extract) -> str:
    table, database = extract.layout.visits, extract.database
    if not table.disposition:
        if not (table.admission or "admissions" in extract.holds):
            return "'unstated'"
        extract.holds.add("disposition")
        return (
            "CASE WHEN coalesce(v.admission_id, s.admission_id) IS NULL THEN 'discharged' ELSE 'admitted' END"
        )
    extract.holds.add("disposition")
    meanings = {choice_key(value): kind for kind, values in table.dispositions.items() for value in values}
    found = database.column(
        "SELECT DISTINCT disposition FROM raw_visits WHERE disposition IS NOT NULL ORDER BY 1"
    )
    if unlisted := [text for text in found if choice_key(text) not in meanings]:
        message = (
            f"The layout does not say what the disposition {listing(unlisted)} means, so those visits were left "
            "out. List each under admitted, discharged, transferred, died or left."
        )
        extract.note("unmatched", "disposition", message, concern=True)
    meaning = translated(
        database, "raw_visits", "disposition", lambda text: meanings.get(choice_key(text)), "VARCHAR"
    )
    return f"coalesce({meaning}, 'unknown')"


def _age(described: dict[str, list[str]]) -> str:
    arrival = timestamp("arrival")
    ages = [f"{alias}.age" for alias in "vt" if "age" in described[alias]]
    for alias in (alias for alias, names in described.items() if "birth_date" in names):
        born = timestamp(f"{alias}.birth_date")
        early = f"month({arrival}) * 100 + day({arrival}) < month({born}) * 100 + day({born})"
        ages.append(f"year({arrival}) - year({born}) - ({early})::INTEGER")
    if "age" in described["p"]:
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
    last = extract.database.value("SELECT max(arrival) FROM raw_visits")
    day = _EPOCH + timedelta(seconds=last)
    message = f"Follow-up is taken to end with the last arrival, on {day}. If not, set `follow_up_ends`."
    extract.note("follow_up", "follow_up_ends", message)
    return str(last)


def _join(extract: Extract, described: dict[str, list[str]]) -> None:
    layout = extract.layout
    names = dict.fromkeys(name for each in described.values() for name in each)
    details = "".join(
        f"coalesce({', '.join(f'{alias}.{name}' for alias in described if name in described[alias])}) AS {name}, "
        for name in names
        if name not in ("age", "birth_date")
    )
    extract.holds |= {f"column:{'age' if name == 'birth_date' else name}" for name in names}
    link = "admission_id" if layout.visits.admission else "visit_id"
    stays = "SELECT rowid::INTEGER AS stay, * FROM stays"
    if link == "visit_id":  # A visit's admission is its first.
        stays += " QUALIFY row_number() OVER (PARTITION BY visit_id ORDER BY began, admission_id) = 1"
    removals = [rule.format(minimum_age=layout.minimum_age) for rule in _REMOVALS.values()]
    extract.database.create(
        "visits",
        f"""WITH linked AS (
            SELECT v.rowid::INTEGER AS visit, v.visit_id, v.patient_id, people.rowid::INTEGER AS patient, s.stay,
                {details} {_age(described)} AS stated_age, {_disposition(extract)} AS disposition,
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
        SELECT * EXCLUDE (died, registered, earliest, last_discharge, departure), {first_true(removals)} AS removed
        FROM timed""",
    )


def _count_removals(extract: Extract) -> None:
    database, layout = extract.database, extract.layout
    counts = dict(database.rows("SELECT removed, count(*) FROM visits GROUP BY removed"))
    extract.begin("Cohort", sum(counts.values()), "Visits")
    for position, step in enumerate(_REMOVALS):
        share = 0.01 if position < 2 else 0.5
        extract.remove(
            step.format(minimum_age=layout.minimum_age), counts.get(position, 0), concern_from=share
        )
    if None not in counts:
        steps = "; ".join(
            f"{step.step.lower()}: {step.removed:,}" for step in extract.flow[-5:] if step.removed
        )
        raise InputError(f"Cleaning left no visits ({steps}). Check the layout against the tables.")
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
        if count := database.value(f"SELECT count(*) FROM visits WHERE removed IS NULL AND ({rule})"):
            extract.note(
                "doubtful", "visits", f"{count:,} visits {doubt}.", concern=count > 0.05 * counts[None]
            )
