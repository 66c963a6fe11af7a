"""Vital signs and results, from long or wide tables, as the tables `vitals` and `results`.

Each has a `visit`, the time a value was `taken`, the time it became `known`, and a column for each measure.
Values are held as whole ten-thousandths, so that means do not depend on the order in which threads add them.
"""

from dataclasses import replace

from autoscore.card.cells import NOT_RECORDED, level_key
from autoscore.card.errors import InputError, listing
from autoscore.cohort.database import MINUTE, Database, literal
from autoscore.cohort.extract import Extract
from autoscore.cohort.keys import during_visits, load_linked
from autoscore.cohort.layout import Measurements, choice_key
from autoscore.cohort.loading import Fields, can_wait, translated
from autoscore.cohort.measures import SCALE, Quantity, quantities

_JUST_AFTER = 15 * MINUTE


def link_measurements(extract: Extract) -> list[Quantity]:
    """Make `vitals` and `results`, and return what they hold."""
    database, described = extract.database, quantities(extract.layout)
    loaded: dict[str, list[str]] = {"vitals": [], "results": []}
    found: set[str] = set()
    if not extract.layout.measurements:
        extract.unnamed.append("vital signs and results")
    for position, table in enumerate(extract.layout.measurements):
        wanted = [described[name] for name in table.measures]
        needed = table.at_triage or any(each.vital for each in wanted)
        if (not needed and can_wait(extract, table)) or not _load(extract, table, wanted):
            continue
        _place(extract, table, wanted, f"source_{position}")
        found |= set(table.measures)
        for family, sources in loaded.items():
            if columns := [each.column for each in wanted if each.family == family]:
                sources.append(
                    f"SELECT visit, taken, known, {', '.join(columns)} FROM source_{position} "
                    f"WHERE coalesce({', '.join(columns)}) IS NOT NULL"
                )
    for family, sources in loaded.items():
        if sources:
            database.run(f"CREATE VIEW {family} AS {' UNION ALL BY NAME '.join(sources)}")
    if loaded["vitals"] and extract.layout.times != "hours":
        _check_triage(extract)
    return [_with_precision(extract, each) for name, each in described.items() if name in found]


def _check_triage(extract: Extract) -> None:
    """Point out vital signs that are mostly stamped just too late to count at triage."""
    soon, in_time = extract.database.rows(
        f"""SELECT count(*), count(CASE WHEN known <= triage THEN 1 END)
            FROM vitals JOIN (FROM visits ORDER BY arrival DESC, visit_id LIMIT 10000) USING (visit)
            WHERE known <= triage + {_JUST_AFTER}"""
    )[0]
    if in_time < soon / 2:
        message = (
            "Many vital signs are timed just after triage, so they are missing from that stage. "
            "If they were taken at triage, set `triage_minutes` in the layout."
        )
        extract.note("doubtful", "triage_minutes", message, concern=True)


def _with_precision(extract: Extract, quantity: Quantity) -> Quantity:
    fractions = f"SELECT 1 FROM {quantity.family} WHERE {quantity.column} % {SCALE} != 0 LIMIT 1"
    return replace(quantity, whole=not extract.database.rows(fractions))


def _load(extract: Extract, table: Measurements, wanted: list[Quantity]) -> bool:
    fields: Fields = {
        "time": (table.time, "time"),
        "available": (table.available, "time"),
    }
    if table.name:
        fields |= {
            "name": (table.name, "name"),
            "unit": (table.unit, "name"),
            "value": (table.value, "number"),
        }
        if any(each.levels for each in wanted):
            fields["word"] = (table.value, "name")
    else:
        for each in wanted:
            fields[each.column] = (table.measures[each.name].name[0], "name" if each.levels else "number")
    return load_linked(extract, "raw", table, fields, f"its values of {listing(table.measures)}")


def _place(extract: Extract, table: Measurements, wanted: list[Quantity], name: str) -> None:
    """Give each row of `raw` to its visit, in standard units and without impossible values."""
    database = extract.database
    values = _long_values(extract, table, wanted) if table.name else _wide_values(extract, table, wanted)
    if table.time:
        extract.remove("No time", database.value("DELETE FROM raw WHERE time IS NULL"), concern_from=0.2)
    if table.available:
        untimed = database.value("DELETE FROM raw WHERE available IS NULL")
        extract.remove("No time at which it became available", untimed, concern_from=0.2)
    _count_impossible(extract, wanted, values)
    taken = "r.time" if table.time else "v.triage"
    cleaned = [
        f"if({each.accepts(values[each.name])}, ({values[each.name]}) * {SCALE}, NULL)::{each.held_as} AS {each.column}"
        for each in wanted
    ]
    times = f"{taken} AS taken, greatest({taken}, r.available, {{earliest}}) AS known, v.arrival, v.triage"
    placed = during_visits("raw", table, f"v.visit, {times}", ", ".join(cleaned))
    placed = f"FROM ({placed}) WHERE taken >= arrival"
    soon = f"known <= triage + {_JUST_AFTER}"
    late = database.value(f"SELECT count(*) {placed} AND NOT {soon}") if extract.triage_only else 0
    kept = database.create(
        name, f"SELECT * EXCLUDE (arrival, triage) {placed} {f'AND {soon}' if extract.triage_only else ''}"
    )
    database.drop("raw")
    # One admission may follow two visits, and then its rows go to both.
    outside = max(extract.flow[-1].remaining - late - kept, 0)
    extract.remove("Not during a visit", outside, concern_from=None if table.patient else 0.2)
    if extract.triage_only:
        extract.remove("Well after triage, so not needed", late)
    measures = [each.column for each in wanted]
    extract.remove("Repeated row", _delete_repeats(database, name, measures))
    if table.at_triage:
        most = f"greatest({', '.join(f'count({column})' for column in measures)})"
        twice = f"SELECT visit FROM {name} GROUP BY visit HAVING {most} > 1"
        clashes = database.value(f"DELETE FROM {name} WHERE visit IN ({twice})")
        extract.remove("Same visit as a row that says otherwise", clashes, concern_from=0)


def _delete_repeats(database: Database, table: str, measures: list[str]) -> int:
    """Compare in full only the rows that share a hash, which is far quicker than DISTINCT."""
    row = ", ".join(["visit", "taken", "known", *measures])
    shared = f"SELECT hash({row}) FROM {table} GROUP BY 1 HAVING count(*) > 1"
    repeats = f"""SELECT rowid FROM {table} WHERE hash({row}) IN ({shared})
                  QUALIFY row_number() OVER (PARTITION BY {row}) > 1"""
    return int(database.value(f"DELETE FROM {table} WHERE rowid IN ({repeats})"))


def _wide_values(extract: Extract, table: Measurements, wanted: list[Quantity]) -> dict[str, str]:
    return {
        each.name: _levels(extract, each, each.column)
        if each.levels
        else each.converted(f"r.{each.column}", table.measures[each.name].unit)
        for each in wanted
    }


def _long_values(extract: Extract, table: Measurements, wanted: list[Quantity]) -> dict[str, str]:
    database = extract.database
    listed = {choice_key(name): key for key, measure in table.measures.items() for name in measure.name}
    spellings: dict[str, dict[str, list[str | None]]] = {each.name: {} for each in wanted}
    for name, unit in database.rows(
        "SELECT DISTINCT name, unit FROM raw WHERE name IS NOT NULL ORDER BY ALL"
    ):
        if choice_key(name) in listed:
            spellings[listed[choice_key(name)]].setdefault(name, []).append(unit)
    used = ", ".join([literal(name) for each in spellings.values() for name in each] or ["''"])
    extract.remove(
        "Not a measure in the layout", database.value(f"DELETE FROM raw WHERE (name IN ({used})) IS NOT true")
    )
    values = {}
    for each in wanted:
        stated = table.measures[each.name]
        if not spellings[each.name]:
            message = f"No row of {extract.flow[-1].table} is named {listing(stated.name)}, so it gives no {each.name}."
            extract.note("unmatched", each.name, message, concern=True)
        units = {level_key(unit) for units in spellings[each.name].values() for unit in units} - {
            *NOT_RECORDED
        }
        if len(units) > 1 and not each.unit and not each.vital:
            raise InputError(
                f"{extract.flow[-1].table} gives {each.name} in {listing(sorted(units))}. "
                "Give the `unit` to keep in the layout."
            )
        cases = "".join(
            f" WHEN r.name = {literal(name)} AND r.unit {'IS NULL' if unit is None else f'= {literal(unit)}'} "
            f"THEN {_in_unit(extract, each, stated.unit if level_key(unit) in NOT_RECORDED else str(unit), name)}"
            for name, units in spellings[each.name].items()
            for unit in units
        )
        values[each.name] = f"CASE{cases} END" if cases else "NULL::DOUBLE"
    return values


def _in_unit(extract: Extract, quantity: Quantity, unit: str, name: str) -> str:
    if quantity.levels:
        return _levels(extract, quantity, "word", f"(FROM raw WHERE name = {literal(name)})")
    try:
        return quantity.converted("r.value", unit)
    except InputError as error:
        extract.note("unit", quantity.name, f"{error} Those values count as not recorded.", concern=True)
        return "NULL::DOUBLE"


def _levels(extract: Extract, quantity: Quantity, column: str, rows: str = "raw") -> str:
    return translated(extract.database, rows, column, quantity.read_level, "DOUBLE")


def _count_impossible(extract: Extract, wanted: list[Quantity], values: dict[str, str]) -> None:
    """Report the values that cleaning empties; refuse a measure that is mostly so, since its unit is wrong."""
    counts = ", ".join(
        f"count({values[each.name]}), count(CASE WHEN {each.accepts(values[each.name])} THEN 1 END)"
        for each in wanted
    )
    found, file = extract.database.rows(f"SELECT {counts} FROM raw r")[0], extract.flow[-1].table
    for each, given, good in zip(wanted, found[::2], found[1::2], strict=True):
        bad = f"{file}: {given - good:,} of {given:,} values of {each.name} are unreadable or not {each.possible}"
        if given >= 10 and good < given / 2:
            raise InputError(f"{bad}. Check its column, and give its `unit` in the layout.")
        if good < given:
            extract.note(
                "impossible", each.name, f"{bad}, and count as not recorded.", concern=good < 0.9 * given
            )
            extract.emptied(f"Impossible or unreadable {each.name}", given - good)
