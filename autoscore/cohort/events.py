"""Ward moves, treatments and other events: each as a table of who and when."""

from autoscore.card.errors import InputError, listing
from autoscore.cohort.database import HOUR, literal, mentions, spaced
from autoscore.cohort.extract import Extract, Moment, Variable, sentence
from autoscore.cohort.layout import LinkedFile, MoveFile, TreatmentFile
from autoscore.cohort.loading import Fields, can_wait, during_visits, is_one_of, load_linked, with_owners
from autoscore.cohort.stage import PLACES

# These are worked out from the other tables, so no event in a layout may take their names.
BUILT_IN = ("death", "inpatient_death", "admitted", "long_stay", "revisit", "readmission")


def link_events(extract: Extract) -> None:
    """Make `events`, by patient for the history, and `visit_events`, by visit for the outcomes."""
    database, layout = extract.database, extract.layout
    database.run(
        "CREATE TABLE events (kind VARCHAR, patient INTEGER, visit INTEGER, admission INTEGER, time BIGINT)"
    )
    database.run("CREATE TABLE visit_events (kind VARCHAR, visit INTEGER, time BIGINT, flagged BIGINT)")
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
    database.drop("raw")


def add_treatments(extract: Extract) -> None:
    """Add whether each kind of treatment had been given by the ED decision, and in the first day on the ward."""
    database = extract.database
    database.run("CREATE TABLE given (kind VARCHAR, visit INTEGER, ed BOOLEAN, ward BOOLEAN)")
    stages: dict[str, set[Moment]] = {}
    for table in extract.layout.treatments:
        if can_wait(extract, table):
            continue
        if _load(extract, table, table.time, table.name, listing(table.kinds)):
            _record_treatments(extract, table)
            for kind in table.kinds:
                stages.setdefault(kind, {"ward"}).update(["ed"] if table.visit or table.patient else [])
    database.drop("raw", "named")
    flags = []
    for kind, moments in stages.items():
        for moment in sorted(moments & extract.stages):
            flags.append(f"bool_or(kind = {literal(kind)} AND {moment}) AS given_{moment}_{kind}")
            label = f"{sentence(kind)} {PLACES[moment]}"
            sql = f"CASE WHEN {moment} IS NOT NULL THEN coalesce(given_{moment}_{kind}, false) END::TINYINT"
            extract.add(Variable(f"{moment}_{kind}", label, moment, sql, ("treatments",)))
    extract.parts["treatments"] = f"SELECT visit, {', '.join(flags)} FROM given GROUP BY visit"
    for kind, label in (("icu", "In ICU by 24 h"), ("surgery", "Surgery by 24 h")):
        if f"event:{kind}" in extract.holds and "ward" in extract.stages:
            sql = f"CASE WHEN ward IS NOT NULL THEN coalesce(first_{kind} < ward, false) END::TINYINT"
            extract.add(Variable(f"ward_{kind}", label, "ward", sql, (f"first_{kind}",)))


def _load(extract: Extract, table: LinkedFile, time: str, name: str | None, lacking: str) -> bool:
    fields: Fields = {"time": (time, "time"), "name": (name, "text")}
    if not load_linked(extract, "raw", table, fields, lacking):
        return False
    extract.remove("No time", extract.database.value("DELETE FROM raw WHERE time IS NULL"), concern_from=0.2)
    return True


def _chosen(extract: Extract, values: tuple[str, ...], kind: str) -> str:
    chosen = is_one_of(extract.database, "raw", "name", values)
    if not extract.database.value(f"SELECT bool_or({chosen}) FROM raw"):
        file = extract.flow[-1].table
        message = f"No row of {file} says {listing(values)}, so nobody has {kind!r}. Check the layout."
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
    database, name = extract.database, literal(kind)
    database.create("chosen", f"SELECT DISTINCT visit, patient, admission, time FROM ({rows})")
    database.run(
        f"INSERT INTO events SELECT {name}, patient, visit, admission, time + {early} FROM ({with_owners('chosen')})"
    )
    columns = f"{name}, v.visit, r.time + {early}, {'r.time' if early else 'NULL'}"
    database.run(f"INSERT INTO visit_events {during_visits('chosen', table, columns)}")
    database.drop("chosen")
    extract.holds.add(f"event:{kind}")
    extract.parts[f"first_{kind}"] = (
        f"SELECT visit, min(time) AS first_{kind} FROM visit_events WHERE kind = {name} GROUP BY visit"
    )


def _record_treatments(extract: Extract, table: TreatmentFile) -> None:
    kinds = " UNION ALL ".join(
        f"SELECT name, {literal(kind)} AS kind FROM names WHERE {mentions('words', words)}"
        for kind, words in table.kinds.items()
    )
    names = f"SELECT name, {spaced('name')} AS words FROM (SELECT DISTINCT name FROM raw)"
    extract.database.create(
        "named", f"WITH names AS MATERIALIZED ({names}) FROM raw JOIN ({kinds}) USING (name)"
    )
    known = "greatest(r.time, {earliest})"
    columns = f"kind, v.visit, {known} BETWEEN v.arrival AND v.ed, {known} > v.ed AND {known} <= v.ward"
    extract.database.run(f"INSERT INTO given {during_visits('named', table, columns)}")
