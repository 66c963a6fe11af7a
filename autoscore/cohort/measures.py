"""What each measurement is: its label, standard unit and possible values."""

import math
from dataclasses import dataclass, field, replace

from autoscore.card.cells import NOT_RECORDED, number_text
from autoscore.card.errors import InputError, listing
from autoscore.card.units import catalogue, convert, unit_key
from autoscore.cohort.database import listed
from autoscore.cohort.layout import Layout, Measure, choice_key
from autoscore.cohort.words import sentence
from autoscore.data.vitals import candidates

SCALE = 10_000
LARGEST = 10**7
_TEMPERATURE = ("temperature", "temperature_c")


@dataclass(frozen=True)
class Quantity:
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

    def read_level(self, text: str) -> float | None:
        """Return a level's position: None for a gap, and infinity if it is not one of the levels."""
        key = choice_key(text)
        if key in NOT_RECORDED:
            return None
        return self._order.index(self.levels[key]) if key in self.levels else math.inf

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


def quantities(layout: Layout) -> dict[str, Quantity]:
    """Describe every measure in a layout. One that we do not know keeps the unit in which it is first given."""
    found: dict[str, Quantity] = {}
    for table in layout.measurements:
        for name, measure in table.measures.items():
            quantity = found.get(name) or _standard(name, measure)
            low, high = measure.accepted or quantity.accepted
            accepted = (max(low, -LARGEST), min(high, LARGEST))
            found[name] = replace(quantity, label=measure.label or quantity.label, accepted=accepted)
            if measure.unit or not table.unit:  # Refuse a wrong unit before any file is read.
                found[name].converted("value", measure.unit)
    signs = [each.vital for each in found.values() if each.vital]
    if len(set(signs)) < len(signs):
        raise InputError("The layout gives temperature two names. Call it temperature_c in every table.")
    return found


def _standard(name: str, measure: Measure) -> Quantity:
    key = "temp_c" if name in _TEMPERATURE else name
    if key == "age":
        raise InputError("Age is not a measurement. Give `age` or `birth_date` under [visits] or [patients].")
    if (known := catalogue().get(key)) and known.levels:
        return Quantity(name, known.label, "", (0, len(known.levels)), 0, key, known.levels)
    if known and not known.keep_unit:
        return Quantity(
            name, known.label, known.unit, known.scales[0].accepted, known.scales[0].decimals, key
        )
    if not measure.label and (alike := candidates(name)):
        raise InputError(
            f"In the layout, call the measure {name!r} {alike[0].sign.key!r} if it is that vital sign; "
            "if it is something else, give it a `label`."
        )
    return Quantity(name, sentence(name), measure.unit)
