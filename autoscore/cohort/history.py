"""What had happened to the patient before this visit: use of the hospital, and chronic conditions."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import pandas as pd

from autoscore.cohort.database import DAY, END_OF_DAY, LONGEST_ED_STAY
from autoscore.cohort.extract import Extract, Variable, sentence
from autoscore.cohort.layout import DiagnosisFile
from autoscore.cohort.loading import Fields, load_linked, with_owners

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


@dataclass(frozen=True)
class Comorbidity:
    index: str
    name: str
    weight: int
    bit: int


def add_past_use(extract: Extract) -> None:
    """Add counts of visits, admissions, operations and ICU stays that began before this visit."""
    if extract.layout.times == "hours":
        return
    sources = {
        "visits": ("ED visits", "SELECT patient, visit, NULL AS admission, arrival AS time FROM visits")
    }
    if "admissions" in extract.holds:
        # Counted from midnight, an admission would be the history of that morning's visit.
        began = f"began + {END_OF_DAY}" if "undated:began" in extract.holds else "began"
        sources["admissions"] = ("Admissions", f"SELECT patient, NULL, rowid, {began} FROM stays")
    for kind, name, label in (("surgery", "surgeries", "Operations"), ("icu", "icu_stays", "ICU stays")):
        if f"event:{kind}" in extract.holds:
            sources[name] = (
                label,
                f"SELECT patient, visit, admission, time FROM events WHERE kind = '{kind}'",
            )
    counts = []
    for position, (name, (label, _)) in enumerate(sources.items()):
        for days in WINDOWS:
            column = f"{name}_{days}d"
            counts.append(f"sum((source = {position} AND ago <= {days * DAY})::INTEGER)::INTEGER AS {column}")
            extract.add(
                Variable(
                    column, f"{label} in the past {days} days", "triage", f"coalesce({column}, 0)", ("past",)
                )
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


@cache
def _code_lists() -> tuple[list[Comorbidity], pd.DataFrame]:
    """Return the conditions, and for each ICD prefix the bits of those that it marks."""
    lines = (files("autoscore.scores") / "codes/comorbidities.csv").read_text("utf-8").splitlines()
    conditions: dict[tuple[str, str], Comorbidity] = {}
    prefixes = []
    for row in csv.DictReader(lines):
        key = row["index"], row["condition"]
        condition = conditions.setdefault(key, Comorbidity(*key, int(row["weight"]), 1 << len(conditions)))
        prefixes.append((row["icd_version"], row["prefix"], condition.bit))
    return list(conditions.values()), pd.DataFrame(prefixes, columns=["icd", "prefix", "bit"])


def add_comorbidity(extract: Extract) -> None:
    """Add the Charlson and Elixhauser conditions coded at encounters that had ended before this visit."""
    database = extract.database
    conditions, prefixes = _code_lists()
    database.register("prefixes", prefixes)
    database.run(
        "CREATE TABLE coded (patient INTEGER, visit INTEGER, admission INTEGER, time BIGINT, bits BIGINT)"
    )
    if not extract.layout.diagnoses:
        extract.unnamed.append("Charlson and Elixhauser conditions")
    linked = [_link_diagnoses(extract, table) for table in extract.layout.diagnoses]
    if not any(linked):
        return
    graver = {(each.index, _OUTRANKS[each.name]): each.bit for each in conditions if each.name in _OUTRANKS}
    scores = []
    for index in INDEXES:
        terms = [
            f"{each.weight} * (bits & {each.bit | graver.get((index, each.name), 0)} = {each.bit})::INTEGER"
            for each in conditions
            if each.index == index
        ]
        scores.append(f"{' + '.join(terms)} AS {index}")
    extract.parts["conditions"] = f"""
        SELECT visit, bits, {", ".join(scores)} FROM (
            SELECT v.visit, bit_or(bits) AS bits
            FROM visits v JOIN coded p ON p.patient = v.patient AND p.time < v.arrival
            WHERE {_NOT_OWN} GROUP BY v.visit)"""
    for index, label in INDEXES.items():
        extract.add(Variable(f"{index}_index", label, "triage", f"coalesce({index}, 0)", ("conditions",)))
    for each in conditions:
        label = f"{sentence(each.name)} ({each.index.title()})"
        flag = f"(coalesce(bits, 0) & {each.bit} != 0)::TINYINT"
        extract.add(Variable(f"{each.index}_{each.name}", label, "triage", flag, ("conditions",)))


def _link_diagnoses(extract: Extract, table: DiagnosisFile) -> bool:
    database = extract.database
    fields: Fields = {
        "code": (table.code, "code"),
        "version": (table.version, "text"),
        "recorded": (table.time, "time"),
    }
    if not load_linked(extract, "raw", table, fields, "the Charlson and Elixhauser conditions coded there"):
        return False
    icd = f"'{table.icd}'" if table.icd else "regexp_extract(coalesce(version, ''), '[0-9]+')"
    database.create(
        "codes", f"SELECT code, version, count(*) AS n, {icd} AS icd FROM raw GROUP BY code, version"
    )
    unread = database.value(
        "SELECT coalesce(sum(n), 0) FROM codes WHERE code IS NULL OR icd NOT IN ('9', '10')"
    )
    extract.remove("No code, or not ICD-9 or ICD-10", unread, concern_from=0.2)
    _doubt_codes(extract)
    database.create(
        "marked",
        f"""WITH singly AS (SELECT code, version, icd, unnest({_CODES_IN_CELL}) AS plain FROM codes),
            marks AS (
                SELECT code, version, bit_or(bit) AS bit FROM singly CROSS JOIN range(3, 7) lengths(n)
                JOIN prefixes ON prefixes.icd = singly.icd AND prefix = left(plain, lengths.n) GROUP BY ALL)
            SELECT visit, patient, admission, recorded, bit_or(bit) AS bits
            FROM raw JOIN marks ON marks.code = raw.code AND marks.version IS NOT DISTINCT FROM raw.version
            GROUP BY ALL""",
    )
    # Codes are given after discharge. A visit's codes wait for the end of any admission that followed it.
    database.run(
        f"""INSERT INTO coded SELECT r.patient, r.visit, r.admission, greatest(recorded, over), bits
            FROM (SELECT r.*, CASE WHEN r.visit IS NOT NULL AND v.began IS NOT NULL THEN v.left_hospital
                                   WHEN r.visit IS NOT NULL THEN coalesce(v.departed, v.arrival + {LONGEST_ED_STAY})
                                   WHEN r.admission IS NOT NULL THEN s.ended ELSE recorded END AS over
                  FROM ({with_owners("marked")}) r
                  LEFT JOIN visits v ON v.visit = r.visit LEFT JOIN stays s ON s.rowid = r.admission) r
            WHERE over IS NOT NULL"""
    )
    database.drop("raw", "codes", "marked")
    return True


def _doubt_codes(extract: Extract) -> None:
    """Point out codes of the other ICD version, and ICD-9 codes that a spreadsheet has taken for numbers."""
    shapes = {"9": "[0-9]{3}|V[0-9]{2}|E[0-9]{3}", "10": "[A-Z][0-9][0-9A-Z]"}
    for icd, shape in shapes.items():
        misfits = f"FROM codes WHERE icd = '{icd}' AND NOT regexp_matches(upper(code), '^(?:{shape})')"
        count, example = extract.database.rows(f"SELECT sum(n), min(code) {misfits}")[0]
        if count:
            file, rows = extract.flow[-1].table, extract.flow[-1].remaining
            message = f"{file}: {count:,} codes, such as {example[:20]!r}, are not ICD-{icd} codes."
            if clipped := icd == "9" and example.split(".")[0].isdigit():
                message += " They seem to have lost leading zeros, so others may be misread: 041.04 as 410.4."
            extract.note("doubtful", file, message, concern=clipped or count > 0.02 * rows)
