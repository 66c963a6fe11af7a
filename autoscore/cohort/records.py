"""Ward moves, events, treatments and diagnoses, and the history and care that they show."""

from importlib.resources import files

import pandas as pd

from autoscore.card.errors import InputError, listing
from autoscore.cohort.extract import (
    DAY,
    END_OF_DAY,
    HOUR,
    LONGEST_ED_STAY,
    Extract,
    Moment,
    literal,
    sentence,
)
from autoscore.cohort.layout import DiagnosisFile, LinkedFile, MoveFile, TreatmentFile
from autoscore.cohort.loading import Fields, can_wait, during_visits, load_linked, with_owners
from autoscore.cohort.presentation import mentions, spaced
from autoscore.cohort.stage import PLACES

# These are worked out from the other tables, so no event in a layout may take their names.
BUILT_IN = ("death", "inpatient_death", "admitted", "long_stay", "revisit", "readmission")
WINDOWS = (30, 90, 180, 365)
INDEXES = {"charlson": "Charlson index", "elixhauser": "Elixhauser score (van Walraven)"}
# When the graver condition is present, the milder one adds nothing to an index.
_OUTRANKS = {
    "moderate_severe_liver_disease": "mild_liver_disease",
    "diabetes_complicated": "diabetes_uncomplicated",
    "metastatic_solid_tumour": "malignancy",
    "metastatic_cancer": "solid_tumour_without_metastasis",
    "hypertension_complicated": "hypertension_uncomplicated",
}
# A cell may list several codes. Spaces, dots and a decimal comma are no part of one.
_CODES_IN_CELL = r"""regexp_split_to_array(regexp_replace(
    regexp_replace(regexp_replace(upper(code), ',([0-9]{1,2})\b', '\1', 'g'), '\s([A-Z][0-9]{2})', ';\1', 'g'),
    '[. ]', '', 'g'), '[,;|]')"""
# A visit's own records are never its history, even when a wrong clock puts them first.
_NOT_OWN = "p.visit IS DISTINCT FROM v.visit AND (p.admission = v.stay) IS NOT true"


def link_events(extract: Extract) -> None:
    """Make `events`, by patient for the history, and `visit_events`, by visit for the outcomes."""
    layout = extract.layout
    extract.run(
        "CREATE TABLE events (kind VARCHAR, patient INTEGER, visit INTEGER, admission INTEGER, time BIGINT)"
    )
    extract.run("CREATE TABLE visit_events (kind VARCHAR, visit INTEGER, time BIGINT, flagged BIGINT)")
    _link_moves(extract, layout.moves)
    for table in layout.events:
        if taken := [kind for kind in table.kinds if kind in BUILT_IN or "_or_" in kind]:
            raise InputError(
                f"An event cannot be called {listing(taken)}. Give it another name in the layout."
            )
        if _load(extract, table, table.time, table.name, listing(table.kinds)):
            for kind, values in table.kinds.items():
                chosen = _chosen(extract, values, kind)
                _record(extract, table, kind, f"FROM raw WHERE {chosen}", round(table.hours_early * HOUR))
    extract.drop("raw")


def _load(extract: Extract, table: LinkedFile, time: str, name: str | None, lacking: str) -> bool:
    fields: Fields = {"time": (time, "time"), "name": (name, "text")}
    if not load_linked(extract, table, fields, lacking):
        return False
    extract.delete("No time", "raw", "time IS NULL", concern_from=0.2)
    return True


def _chosen(extract: Extract, values: tuple[str, ...], kind: str) -> str:
    chosen = extract.is_one_of("raw", "name", values)
    if not extract.value(f"SELECT bool_or({chosen}) FROM raw"):
        message = (
            f"No row of {extract.file} says {listing(values)}, so nobody has {kind!r}. Check the layout."
        )
        extract.note("unmatched", kind, message, concern=True)
    return f"coalesce({chosen}, false)"


def _link_moves(extract: Extract, table: MoveFile | None) -> None:
    if not table:
        extract.unnamed.append("ICU transfers")
        return
    if not _load(extract, table, table.time, table.ward, "ICU transfers"):
        return
    if not table.ward:
        _record(extract, table, "icu", "FROM raw")
        return
    # A move from one ICU to another continues the stay. By patient alone, the last move may be years old.
    entries = f"""SELECT *, {_chosen(extract, table.icu, "icu")} AS icu FROM raw
        QUALIFY icu AND (coalesce(visit, admission) IS NULL
            OR NOT lag(icu, 1, false) OVER (PARTITION BY visit, admission ORDER BY time, icu))"""
    _record(extract, table, "icu", entries)


def _record(extract: Extract, table: LinkedFile, kind: str, rows: str, early: int = 0) -> None:
    name = literal(kind)
    extract.create("chosen", f"SELECT DISTINCT visit, patient, admission, time FROM ({rows})")
    extract.run(
        f"INSERT INTO events SELECT {name}, patient, visit, admission, time + {early} FROM ({with_owners('chosen')})"
    )
    columns = f"{name}, visit, time + {early}, {'time' if early else 'NULL'}"
    extract.run(f"INSERT INTO visit_events SELECT {columns} FROM ({during_visits('chosen', table)})")
    extract.drop("chosen")
    extract.events.add(kind)
    extract.parts[f"first_{kind}"] = (
        f"SELECT visit, min(time) AS first_{kind} FROM visit_events WHERE kind = {name} GROUP BY visit"
    )


def add_treatments(extract: Extract) -> None:
    """Add whether each kind of treatment had been given by the ED decision, and in the first day on the ward."""
    extract.run("CREATE TABLE given (kind VARCHAR, visit INTEGER, ed BOOLEAN, ward BOOLEAN)")
    stages: dict[str, set[Moment]] = {}
    for table in extract.layout.treatments:
        if not can_wait(extract, table) and _load(
            extract, table, table.time, table.name, listing(table.kinds)
        ):
            _record_treatments(extract, table)
            for kind in table.kinds:
                stages.setdefault(kind, {"ward"}).update(["ed"] if table.visit or table.patient else [])
    extract.drop("raw", "named")
    flags = []
    for kind, moments in stages.items():
        for moment in sorted(moments & extract.stages):
            flags.append(f"bool_or(kind = {literal(kind)} AND {moment}) AS given_{moment}_{kind}")
            label = f"{sentence(kind)} {PLACES[moment]}"
            sql = f"CASE WHEN {moment} IS NOT NULL THEN coalesce(given_{moment}_{kind}, false) END::TINYINT"
            extract.add(f"{moment}_{kind}", label, moment, sql, "treatments")
    extract.parts["treatments"] = f"SELECT visit, {', '.join(flags)} FROM given GROUP BY visit"
    for kind, label in (("icu", "In ICU by 24 h"), ("surgery", "Surgery by 24 h")):
        if kind in extract.events and "ward" in extract.stages:
            sql = f"CASE WHEN ward IS NOT NULL THEN coalesce(first_{kind} < ward, false) END::TINYINT"
            extract.add(f"ward_{kind}", label, "ward", sql, f"first_{kind}")


def _record_treatments(extract: Extract, table: TreatmentFile) -> None:
    kinds = " UNION ALL ".join(
        f"SELECT name, {literal(kind)} AS kind FROM names WHERE {mentions('words', words)}"
        for kind, words in table.kinds.items()
    )
    names = f"SELECT name, {spaced('name')} AS words FROM (SELECT DISTINCT name FROM raw)"
    extract.create("named", f"WITH names AS MATERIALIZED ({names}) FROM raw JOIN ({kinds}) USING (name)")
    extract.run(
        f"""INSERT INTO given SELECT kind, visit, known BETWEEN arrival AND ed, known > ed AND known <= ward
            FROM (SELECT *, greatest(time, earliest) AS known FROM ({during_visits("named", table)}))"""
    )


def add_past_use(extract: Extract) -> None:
    """Add counts of visits, admissions, operations and ICU stays that began before this visit."""
    if extract.layout.times == "hours":
        return
    sources = {
        "visits": ("ED visits", "SELECT patient, visit, NULL AS admission, arrival AS time FROM visits")
    }
    if "admissions" in extract.holds:
        # Counted from midnight, an admission would be the history of that morning's visit.
        began = f"began + {END_OF_DAY}" if "began" in extract.dates_only else "began"
        sources["admissions"] = ("Admissions", f"SELECT patient, NULL, rowid, {began} FROM stays")
    for kind, name, label in (("surgery", "surgeries", "Operations"), ("icu", "icu_stays", "ICU stays")):
        if kind in extract.events:
            sources[name] = label, f"SELECT patient, visit, admission, time FROM events WHERE kind = '{kind}'"
    counts = []
    for position, (name, (label, _)) in enumerate(sources.items()):
        for days in WINDOWS:
            column = f"{name}_{days}d"
            counts.append(f"sum((source = {position} AND ago <= {days * DAY})::INTEGER)::INTEGER AS {column}")
            extract.add(
                column, f"{label} in the past {days} days", "triage", f"coalesce({column}, 0)", "past"
            )
    past = " UNION ALL ".join(
        f"SELECT {n} AS source, * FROM ({query})" for n, (_, query) in enumerate(sources.values())
    )
    extract.parts["past"] = f"""
        SELECT visit, {", ".join(counts)} FROM (
            SELECT v.visit, source, v.arrival - p.time AS ago
            FROM visits v JOIN ({past}) p ON p.patient = v.patient AND p.time < v.arrival
            WHERE ago <= {max(WINDOWS) * DAY} AND {_NOT_OWN})
        GROUP BY visit"""


def add_comorbidity(extract: Extract) -> None:
    """Add the Charlson and Elixhauser conditions coded at encounters that had ended before this visit."""
    with (files("autoscore.scores") / "codes/comorbidities.csv").open("rb") as file:
        prefixes = pd.read_csv(file, dtype=object)
    prefixes["bit"] = 2 ** prefixes.groupby(["index", "condition"], sort=False).ngroup()
    extract.register("prefixes", prefixes)
    extract.run(
        "CREATE TABLE coded (patient INTEGER, visit INTEGER, admission INTEGER, time BIGINT, bits BIGINT)"
    )
    if not extract.layout.diagnoses:
        extract.unnamed.append("Charlson and Elixhauser conditions")
    linked = [_link_diagnoses(extract, table) for table in extract.layout.diagnoses]
    if not any(linked):
        return
    conditions = prefixes.drop_duplicates("bit")[["index", "condition", "weight", "bit"]].to_numpy()
    graver = {(index, _OUTRANKS.get(name)): bit for index, name, _, bit in conditions}
    for index, label in INDEXES.items():
        terms = [
            f"{weight} * (bits & {bit | graver.get((index, name), 0)} = {bit})::INTEGER"
            for own_index, name, weight, bit in conditions
            if own_index == index
        ]
        extract.add(f"{index}_index", label, "triage", f"coalesce({' + '.join(terms)}, 0)", "conditions")
    for index, name, _, bit in conditions:
        flag = f"(coalesce(bits, 0) & {bit} != 0)::TINYINT"
        extract.add(f"{index}_{name}", f"{sentence(name)} ({index.title()})", "triage", flag, "conditions")
    extract.parts["conditions"] = f"""
        SELECT v.visit, bit_or(bits) AS bits
        FROM visits v JOIN coded p ON p.patient = v.patient AND p.time < v.arrival
        WHERE {_NOT_OWN} GROUP BY v.visit"""


def _link_diagnoses(extract: Extract, table: DiagnosisFile) -> bool:
    fields: Fields = {
        "code": (table.code, "code"),
        "version": (table.version, "text"),
        "recorded": (table.time, "time"),
    }
    if not load_linked(extract, table, fields, "the Charlson and Elixhauser conditions coded there"):
        return False
    icd = f"'{table.icd}'" if table.icd else "regexp_extract(coalesce(version, ''), '[0-9]+')"
    extract.create(
        "codes", f"SELECT code, version, count(*) AS n, {icd} AS icd FROM raw GROUP BY code, version"
    )
    unread = extract.value(
        "SELECT coalesce(sum(n), 0) FROM codes WHERE code IS NULL OR icd NOT IN ('9', '10')"
    )
    extract.removed("No code, or not ICD-9 or ICD-10", unread, concern_from=0.2)
    _doubt_codes(extract)
    extract.create(
        "marked",
        f"""WITH singly AS (SELECT code, version, icd, unnest({_CODES_IN_CELL}) AS plain FROM codes),
            marks AS (
                SELECT code, version, bit_or(bit) AS bit FROM singly CROSS JOIN range(3, 7) lengths(n)
                JOIN prefixes ON icd_version = singly.icd AND prefix = left(plain, lengths.n) GROUP BY ALL)
            SELECT visit, patient, admission, recorded, bit_or(bit) AS bits
            FROM raw JOIN marks ON marks.code = raw.code AND marks.version IS NOT DISTINCT FROM raw.version
            GROUP BY ALL""",
    )
    # Codes are given after discharge. A visit's codes wait for the end of any admission that followed it.
    extract.run(
        f"""INSERT INTO coded SELECT r.patient, r.visit, r.admission, greatest(recorded, over), bits
            FROM (SELECT r.*, CASE WHEN r.visit IS NOT NULL AND v.began IS NOT NULL THEN v.left_hospital
                                   WHEN r.visit IS NOT NULL THEN coalesce(v.departed, v.arrival + {LONGEST_ED_STAY})
                                   WHEN r.admission IS NOT NULL THEN s.ended ELSE recorded END AS over
                  FROM ({with_owners("marked")}) r
                  LEFT JOIN visits v ON v.visit = r.visit LEFT JOIN stays s ON s.rowid = r.admission) r
            WHERE over IS NOT NULL"""
    )
    extract.drop("raw", "codes", "marked")
    return True


def _doubt_codes(extract: Extract) -> None:
    """Point out codes of the other ICD version, and ICD-9 codes that a spreadsheet has taken for numbers."""
    shapes = {"9": "[0-9]{3}|V[0-9]{2}|E[0-9]{3}", "10": "[A-Z][0-9][0-9A-Z]"}
    for icd, shape in shapes.items():
        misfits = f"FROM codes WHERE icd = '{icd}' AND NOT regexp_matches(upper(code), '^(?:{shape})')"
        count, example = extract.rows(f"SELECT sum(n), min(code) {misfits}")[0]
        if count:
            message = f"{extract.file}: {count:,} codes, such as {example[:20]!r}, are not ICD-{icd} codes."
            if clipped := icd == "9" and example.split(".")[0].isdigit():
                message += " They seem to have lost leading zeros, so others may be misread: 041.04 as 410.4."
            extract.note(
                "doubtful", extract.file, message, concern=clipped or count > 0.02 * extract.remaining
            )
