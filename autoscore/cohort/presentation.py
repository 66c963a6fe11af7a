"""Who the patient is, how they arrived, and how their time in the department went."""

import re
from collections.abc import Iterable

from autoscore.card.units import catalogue, score_data
from autoscore.cohort.extract import (
    DAY,
    HOUR,
    LONGEST_ED_STAY,
    MINUTE,
    Extract,
    literal,
    sentence,
    timestamp,
)

# A complaint is named once it has been seen this often, and in this share of all visits, on earlier days.
COMMON_COUNT, COMMON_SHARE = 3, 0.005
_PUNCTUATION = r"[\s!-+\-/:<-@\[-`{-~]+"
_NEGATIONS = "no|not|nil|non|denies|denied|without"


def add_identity(extract: Extract) -> None:
    """Add the columns by which rows are found and split."""
    table = extract.layout.visits
    extract.add("visit_id", f"Visit ({table.visit})", "triage", "visit_id", role="identifier")
    extract.add("patient_id", f"Patient ({table.patient})", "triage", "patient_id", role="patient")
    arrival = timestamp("arrival")
    if extract.layout.times == "dates":
        extract.add("arrival", "Arrival", "triage", arrival, role="date")
    elif extract.layout.times == "shifted dates":
        extract.add("arrival", "Arrival, shifted", "triage", arrival, role="shifted date")
        message = (
            "Each patient's dates are shifted, so split by patient or by period, never by date. "
            "ED load and weekend were left out."
        )
        extract.note("shifted", "arrival", message)
    if "period" in extract.details:
        extract.add("period", "Period", "triage", "period", role="period")


def add_presentation(extract: Extract) -> None:
    """Add what the visit's own record says at triage."""
    if "age" in extract.details:
        accepted = catalogue()["age"].scales[0].accepted
        known = {"unit": "years", "vital": "age", "measurement": "age", "accepted": accepted}
        extract.add("age", "Age", "triage", "floor(age)::INTEGER", **known)
    others = sorted(name for name in extract.details if name.startswith("other_"))
    for column in ("sex", "ethnicity", "arrival_mode", "triage_level", *others):
        if column in extract.details:
            name = column.removeprefix("other_")
            extract.add(name, sentence(name), "triage", column)
    if extract.layout.times != "hours" and "arrival" not in extract.dates_only:
        _add_clock(extract)
    if extract.layout.visits.triage:
        wait = f"CASE WHEN triaged = stated_triage THEN (triaged - arrival) // {MINUTE} END::INTEGER"
        extract.add("triage_wait", "Wait for triage", "triage", wait, unit="minutes")
    if "complaint" in extract.details:
        _add_complaints(extract)


def add_ed_times(extract: Extract) -> None:
    """Add the waits that are known by the decision, and boarding, which is known only later."""
    table = extract.layout.visits
    if table.seen:
        since = "coalesce(triaged, arrival)"
        wait = f"CASE WHEN seen BETWEEN {since} AND ed THEN (seen - {since}) // {MINUTE} END::INTEGER"
        extract.add("ed_wait", "Wait from triage to being seen", "ed", wait, unit="minutes")
    # Without a time of decision, the clock would stop by a different rule for the admitted, and betray them.
    if table.decision:
        elapsed = f"CASE WHEN decided = ed THEN (ed - arrival) // {MINUTE} END::INTEGER"
        extract.add("ed_minutes", "Time from arrival to the decision", "ed", elapsed, unit="minutes")
    if "admissions" in extract.holds and table.departure:
        boarding = f"CASE WHEN departed <= ward THEN (departed - ed) // {MINUTE} END::INTEGER"
        extract.add("ward_boarding", "Boarding time in the ED", "ward", boarding, unit="minutes")


def _add_clock(extract: Extract) -> None:
    hour = f"((arrival % {DAY} + {DAY}) % {DAY} // {HOUR})::TINYINT"
    extract.add("arrival_hour", "Hour of arrival", "triage", hour)
    extract.add("night", "Arrived between midnight and 08:00", "triage", f"({hour} < 8)::TINYINT")
    if extract.layout.times != "dates":
        return
    weekend = f"(isodow({timestamp('arrival')}) > 5)::TINYINT"
    extract.add("weekend", "Arrived at the weekend", "triage", weekend)
    if not extract.layout.visits.departure:
        return
    extract.parts["load"] = f"""
        WITH present AS (SELECT visit, arrival, least(departed, arrival + {LONGEST_ED_STAY}) AS gone FROM visits),
        changes AS (
            SELECT time, sum(change)::INTEGER AS change
            FROM (SELECT arrival AS time, 1 AS change FROM present UNION ALL SELECT gone, -1 FROM present)
            GROUP BY time),
        totals AS (SELECT time, sum(change) OVER (ORDER BY time ROWS UNBOUNDED PRECEDING) AS total FROM changes)
        SELECT visit, (total - (gone > arrival)::INTEGER)::INTEGER AS others
        FROM present JOIN totals ON time = arrival"""
    extract.add("department_load", "Other patients in the ED", "triage", "others", "load")


def _add_complaints(extract: Extract) -> None:
    """Add the commonest complaints, judged only by the visits so far, and a flag for each list of keywords."""
    keywords = extract.layout.keywords
    if keywords is None:
        keywords = score_data("codes/complaints")
    flags = "".join(
        f", {mentions('words', each)}::TINYINT AS mentions_{name}" for name, each in keywords.items()
    )
    earlier = "ORDER BY day RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    extract.parts["complaints"] = f"""
        WITH texts AS MATERIALIZED (
            SELECT complaint, trim(regexp_extract(lower(complaint), '[^,;]*')) AS chief {flags}
            FROM (SELECT complaint, {spaced("complaint")} AS words
                  FROM (SELECT DISTINCT complaint FROM visits WHERE complaint IS NOT NULL))),
        days AS (SELECT chief, arrival // {DAY} AS day, count(*) AS n FROM visits JOIN texts USING (complaint)
                 GROUP BY ALL),
        standing AS (
            SELECT chief, day, (sum(n) OVER (PARTITION BY chief {earlier}))::BIGINT AS same,
                (sum(n) OVER ({earlier}))::BIGINT AS so_far
            FROM days)
        SELECT visit, texts.* EXCLUDE (complaint, chief),
            if(same >= greatest({COMMON_COUNT}, {COMMON_SHARE} * so_far), texts.chief, 'other') AS common
        FROM visits JOIN texts USING (complaint)
        JOIN standing ON standing.chief = texts.chief AND day = arrival // {DAY}"""
    extract.add("complaint", "Presenting complaint", "triage", "common", "complaints")
    for name in keywords:
        label = f"Complaint mentions {name.replace('_', ' ')}"
        extract.add(f"complaint_{name}", label, "triage", f"mentions_{name}", "complaints")


def spaced(text: str) -> str:
    """Return SQL for text in lower case, with a space on each side of every word and of every comma or stop."""
    clauses = f"regexp_replace(lower({text}), '[,;.]', ' , ', 'g')"
    return f"regexp_replace(' ' || {clauses} || ' ', {literal(_PUNCTUATION)}, ' ', 'g')"


def mentions(words: str, keywords: Iterable[str]) -> str:
    """Return SQL for whether `spaced` words hold a keyword that is not denied, as in "no fever or chest pain"."""
    wanted = "|".join(filter(None, map(_pattern, keywords))) or r"[^\s\S]"
    denied = literal(f" (?:{_NEGATIONS})(?: any| [a-z]+ n?or)?(?:{wanted})")
    return f"regexp_matches(regexp_replace({words}, {denied}, ' ', 'g'), {literal(wanted)})"


def _pattern(keyword: str) -> str:
    """Match whole words, or with a final * any ending. Scripts written without spaces have no word edges."""
    words = re.sub(_PUNCTUATION, " ", re.sub("[,;.]", " , ", keyword.lower())).strip()
    if not words:
        return ""
    before = " " if words[0] < "\u0e00" else ""
    after = " " if words[-1] < "\u0e00" and not keyword.endswith("*") else ""
    return before + words + after
