"""The tables of the published scores, as they are held in `scores/published`."""

import tomllib
from functools import cache
from importlib.resources import files

from autoscore.card.items import NumericItem
from autoscore.card.schema import Frozen, Name, Text, parse
from autoscore.card.scorecard import AnyItem

# In the order of a report.
NAMES = ("news2", "news", "mews", "qsofa", "rems", "raps", "cart", "shock_index")


class Response(Frozen):
    """A band that starts at a total, or when one item alone scores `single_item`. The last that fits wins."""

    name: Name
    lowest: int | None = None
    single_item: int | None = None
    monitoring: Text = ""
    action: Text = ""


class SecondScale(Frozen):
    air: NumericItem
    oxygen: NumericItem


class Chart(Frozen):
    """Items to add up, or the two measurements of a `ratio`. A stand-in scores where its item has a gap."""

    title: Name
    source: Text
    convention: Text = ""
    items: tuple[AnyItem, ...] = ()
    ratio: tuple[Name, ...] = ()
    stand_ins: dict[Name, AnyItem] = {}
    spo2_scale_2: SecondScale | None = None
    responses: tuple[Response, ...] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.ratio or tuple(item.variable for item in self.items)

    @property
    def red_score(self) -> int | None:
        """The points on a single item that call for a response, whatever the total."""
        return next((each.single_item for each in self.responses if each.single_item), None)


@cache
def load_chart(name: str) -> Chart:
    text = (files("autoscore.scores") / "published" / f"{name}.toml").read_text(encoding="utf-8")
    return parse(Chart, tomllib.loads(text), name)
