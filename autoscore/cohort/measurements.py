"""Vital signs and results, from long or wide tables, as the tables `vitals` and `results`.

Each has a `visit`, the time a value was `taken`, the time it became `known`, and a column for each measure.
Values are held as whole ten-thousandths, so that means do not depend on the order in which threads add them.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from autoscore.card.cells import NOT_RECORDED, level_key, match_levels, number_text
from autoscore.card.errors import InputError, listing
from autoscore.card.units import catalogue, convert, unit_key
from autoscore.cohort.extract import MINUTE, Extract, FlowStep, listed, literal, sentence
from autoscore.cohort.layout import Layout, MeasurementFile, MeasureSource
from autoscore.cohort.loading import Fields, can_wait, during_visits, load_linked
from autoscore.data.columns import meaning_among
from autoscore.data.vitals import candidates

SCALE = 10_000
LARGEST = 10**7
_TEMPERATURE = ("temperature", "temperature_c")

_JUST_AFTER = 15 * MINUTE


@dataclass(frozen=True)
class ChartedMeasure:
    """A measurement. `decimals` is how finely it is charted; one with `levels` is held as their positions."""

    name: str
    label: str
    unit: str = ""
    accepted: tuple[float, float] = (-LARGEST, LARGEST)
    decimals: int = 4
    # Its key in the catalogue, if it is there.
    measurement: str = ""
    levels: dict[str, str] = field(default_factory=dict)
    # Whether every value found was a whole number, and so is written without a decimal point.
    whole: bool = False

    @property
    def column(self) -> str:
        return f"m_{self.name}"

    @property
    def vital(self) -> str:
        return self.measurement if self.measurement and catalogue()[self.measurement].vital else ""

    @property
    def family(self) -> str:
        return "vitals" if self.vital else "results"

    @property
    def held_as(self) -> str:
        return "INTEGER" if max(map(abs, self.accepted)) * SCALE < 2**31 else "BIGINT"

    @property
    def possible(self) -> str:
        if self.levels:
            return f"one of {listing(self._order)}"
        low, high = map(number_text, self.accepted)
        return f"from {low} to {high} {self.unit}".strip()

    @property
    def _order(self) -> list[str]:
        return list(dict.fromkeys(self.levels.values()))

    @property
    def description(self) -> dict[str, Any]:
        """What a `Variable` that holds these values says of them."""
        accepted = None if self.levels or self.accepted == (-LARGEST, LARGEST) else self.accepted
        return {"unit": self.unit, "vital": self.vital, "measurement": self.measurement, "accepted": accepted}

    def read_level(self, text: str) -> float | None:
        """Return a level's position: None for a gap, and infinity if it is not one of the levels."""
        if level := meaning_among(self.levels)(text):
            return self._order.index(level)
        return None if math.isnan(match_levels([text], [])[0]) else math.inf

    def accepts(self, value: str) -> str:
        return f"({value}) BETWEEN {self.accepted[0]!r} AND {self.accepted[1]!r}"

    def converted(self, value: str, unit: str) -> str:
        """Return SQL for a value in the standard unit, rounded as it would be charted."""
        if not unit and self.measurement and not self.vital and len(catalogue()[self.measurement].scales) > 1:
            raise InputError(
                f"{self.name} is recorded in more than one unit, so give its `unit` in the layout, "
                f"such as {self.unit!r}."
            )
        if not unit or not self.unit or unit_key(unit) == unit_key(self.unit):
            return value
        try:
            offset, far = convert([0, 1e9], unit[:40], self.unit, self.measurement).tolist()
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        factor = (far - offset) / 1e9
        if (offset, factor) == (0, 1):
            return value
        exact = f"{value} * '{factor!r}'::DOUBLE + '{offset!r}'::DOUBLE"
        return f"round(round({exact}, 7), {self.decimals})"

    def shown(self, held: str) -> str:
        """Return SQL for a held value as the user sees it."""
        if self.vital == "acvpu":
            return f"({listed(self._order)})[{held} // {SCALE} + 1]"
        return f"({held} // {SCALE})::INTEGER" if self.whole else f"{held} / {SCALE}"


def charted_measures(layout: Layout) -> dict[str, ChartedMeasure]:
    """Describe every measure in a layout. One that we do not know keeps the unit in which it is first given."""
    found: dict[str, ChartedMeasure] = {}
    for table in layout.measurements:
        for name, source in table.measures.items():
            measure = found.get(name) or _standard(name, source)
            low, high = source.accepted or measure.accepted
            accepted = (max(low, -LARGEST), min(high, LARGEST))
            found[name] = replace(measure, label=source.label or measure.label, accepted=accepted)
            if source.unit or not table.unit:  # Refuse a wrong unit before any file is read.
                found[name].converted("value", source.unit)
    signs = [each.vital for each in found.values() if each.vital]
    if len(set(signs)) < len(signs):
        raise InputError("The layout gives temperature two names. Call it temperature_c in every table.")
    return found


def _standard(name: str, source: MeasureSource) -> ChartedMeasure:
    key = "temp_c" if name in _TEMPERATURE else name
    if key == "age":
        raise InputError("Age is not a measurement. Give `age` or `birth_date` under [visits] or [patients].")
    if (known := catalogue().get(key)) and known.levels:
        return ChartedMeasure(name, known.label, "", (0, len(known.levels)), 0, key, known.levels)
    if known and not known.keep_unit:
        return ChartedMeasure(
            name, known.label, known.unit, known.scales[0].accepted, known.scales[0].decimals, key
        )
    if not source.label and (alike := candidates(name)):
        raise InputError(
            f"In the layout, call the measure {name!r} {alike[0].sign.key!r} if it is that vital sign; "
            "if it is something else, give it a `label`."
        )
    return ChartedMeasure(name, sentence(name), source.unit)


def link_measurements(extract: Extract) -> list[ChartedMeasure]:
    """Make `vitals` and `results`, and return what they hold."""
    described = charted_measures(extract.layout)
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
        _delete_repeats(extract, table, wanted, f"source_{position}")
        found |= set(table.measures)
        for family, sources in loaded.items():
            if columns := [each.column for each in wanted if each.family == family]:
                sources.append(
                    f"SELECT visit, taken, known, {', '.join(columns)} FROM source_{position} "
                    f"WHERE coalesce({', '.join(columns)}) IS NOT NULL"
                )
    for family, sources in loaded.items():
        if sources:
            extract.run(f"CREATE VIEW {family} AS {' UNION ALL BY NAME '.join(sources)}")
    if loaded["vitals"] and extract.layout.times != "hours":
        _check_triage(extract)
    return [_with_precision(extract, each) for name, each in described.items() if name in found]


def _check_triage(extract: Extract) -> None:
    """Point out vital signs that are mostly stamped just too late to count at triage."""
    soon, in_time = extract.rows(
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


def _with_precision(extract: Extract, measure: ChartedMeasure) -> ChartedMeasure:
    fractions = f"SELECT 1 FROM {measure.family} WHERE {measure.column} % {SCALE} != 0 LIMIT 1"
    return replace(measure, whole=not extract.rows(fractions))


def _load(extract: Extract, table: MeasurementFile, wanted: list[ChartedMeasure]) -> bool:
    fields: Fields = {"time": (table.time, "time"), "available": (table.available, "time")}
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
    return load_linked(extract, table, fields, f"its values of {listing(table.measures)}")


def _place(extract: Extract, table: MeasurementFile, wanted: list[ChartedMeasure], name: str) -> None:
    """Give each row of `raw` to its visit, in standard units and without impossible values."""
    values = _long_values(extract, table, wanted) if table.name else _wide_values(extract, table, wanted)
    if table.time:
        extract.delete("No time", "raw", "time IS NULL", concern_from=0.2)
    if table.available:
        extract.delete("No time at which it became available", "raw", "available IS NULL", concern_from=0.2)
    _count_impossible(extract, wanted, values)
    taken = "time" if table.time else "triage"
    cleaned = [
        f"if({each.accepts(values[each.name])}, ({values[each.name]}) * {SCALE}, NULL)::{each.held_as} AS {each.column}"
        for each in wanted
    ]
    placed = f"""FROM (
        SELECT visit, {taken} AS taken, greatest({taken}, available, earliest) AS known, arrival, triage,
            {", ".join(cleaned)}
        FROM ({during_visits("raw", table)}) r) WHERE taken >= arrival"""
    soon = f"known <= triage + {_JUST_AFTER}"
    late = extract.value(f"SELECT count(*) {placed} AND NOT {soon}") if extract.triage_only else 0
    kept = extract.create(
        name, f"SELECT * EXCLUDE (arrival, triage) {placed} {f'AND {soon}' if extract.triage_only else ''}"
    )
    extract.drop("raw")
    # One admission may follow two visits, and then its rows go to both.
    outside = max(extract.remaining - late - kept, 0)
    extract.removed("Not during a visit", outside, concern_from=None if table.patient else 0.2)
    if extract.triage_only:
        extract.removed("Well after triage, so not needed", late)


def _delete_repeats(
    extract: Extract, table: MeasurementFile, wanted: list[ChartedMeasure], name: str
) -> None:
    measures = [each.column for each in wanted]
    # Only the rows that share a hash are compared in full, which is far quicker than DISTINCT.
    row = ", ".join(["visit", "taken", "known", *measures])
    shared = f"SELECT hash({row}) FROM {name} GROUP BY 1 HAVING count(*) > 1"
    repeats = f"""SELECT rowid FROM {name} WHERE hash({row}) IN ({shared})
                  QUALIFY row_number() OVER (PARTITION BY {row}) > 1"""
    extract.delete("Repeated row", name, f"rowid IN ({repeats})")
    if table.at_triage:
        most = f"greatest({', '.join(f'count({column})' for column in measures)})"
        twice = f"SELECT visit FROM {name} GROUP BY visit HAVING {most} > 1"
        extract.delete("Same visit as a row that says otherwise", name, f"visit IN ({twice})", concern_from=0)


def _wide_values(extract: Extract, table: MeasurementFile, wanted: list[ChartedMeasure]) -> dict[str, str]:
    return {
        each.name: extract.translated("raw", each.column, each.read_level, "DOUBLE")
        if each.levels
        else each.converted(f"r.{each.column}", table.measures[each.name].unit)
        for each in wanted
    }


def _long_values(extract: Extract, table: MeasurementFile, wanted: list[ChartedMeasure]) -> dict[str, str]:
    measure_of = meaning_among({name: key for key, each in table.measures.items() for name in each.name})
    spellings: dict[str, list[tuple[str, str | None]]] = {each.name: [] for each in wanted}
    for name, unit in extract.rows("SELECT DISTINCT name, unit FROM raw WHERE name IS NOT NULL ORDER BY ALL"):
        if key := measure_of(name):
            spellings[key].append((name, unit))
    used = ", ".join([literal(name) for each in spellings.values() for name, _ in each] or ["''"])
    extract.delete("Not a measure in the layout", "raw", f"(name IN ({used})) IS NOT true")
    values = {}
    for each in wanted:
        stated = table.measures[each.name]
        if not spellings[each.name]:
            message = f"No row of {extract.file} is named {listing(stated.name)}, so it gives no {each.name}."
            extract.note("unmatched", each.name, message, concern=True)
        units = {level_key(unit) for _, unit in spellings[each.name]}.difference(NOT_RECORDED)
        if len(units) > 1 and not each.unit and not each.vital:
            raise InputError(
                f"{extract.file} gives {each.name} in {listing(sorted(units))}. "
                "Give the `unit` to keep in the layout."
            )
        cases = "".join(
            f" WHEN r.name = {literal(name)} AND r.unit {'IS NULL' if unit is None else f'= {literal(unit)}'} "
            f"THEN {_in_unit(extract, each, stated.unit if level_key(unit) in NOT_RECORDED else str(unit), name)}"
            for name, unit in spellings[each.name]
        )
        values[each.name] = f"CASE{cases} END" if cases else "NULL::DOUBLE"
    return values


def _in_unit(extract: Extract, measure: ChartedMeasure, unit: str, name: str) -> str:
    if measure.levels:
        return extract.translated(
            f"(FROM raw WHERE name = {literal(name)})", "word", measure.read_level, "DOUBLE"
        )
    try:
        return measure.converted("r.value", unit)
    except InputError as error:
        extract.note("unit", measure.name, f"{error} Those values count as not recorded.", concern=True)
        return "NULL::DOUBLE"


def _count_impossible(extract: Extract, wanted: list[ChartedMeasure], values: dict[str, str]) -> None:
    """Report the values that cleaning empties; refuse a measure that is mostly so, since its unit is wrong."""
    counts = ", ".join(
        f"count({values[each.name]}), count(CASE WHEN {each.accepts(values[each.name])} THEN 1 END)"
        for each in wanted
    )
    found, file = extract.rows(f"SELECT {counts} FROM raw r")[0], extract.file
    for each, given, good in zip(wanted, found[::2], found[1::2], strict=True):
        bad = f"{file}: {given - good:,} of {given:,} values of {each.name} are unreadable or not {each.possible}"
        if given >= 10 and good < given / 2:
            raise InputError(f"{bad}. Check its column, and give its `unit` in the layout.")
        if good < given:
            extract.note(
                "impossible", each.name, f"{bad}, and count as not recorded.", concern=good < 0.9 * given
            )
            step = f"Impossible or unreadable {each.name}"
            extract.flow.append(FlowStep(file, step, 0, extract.remaining, values_emptied=given - good))
