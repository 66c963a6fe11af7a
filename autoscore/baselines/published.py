"""NEWS2, MEWS and the other published scores. Each is a card in `scores/published`, scored as any card is.

What this module adds is finding the columns under their usual names, and partial scores.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoscore.baselines.vital_columns import Declarations, VitalColumns, spoken
from autoscore.card.cells import Floats, Mask, read_numbers
from autoscore.card.errors import InputError, RefusedValueWarning, suggestion
from autoscore.card.expressions import HighestItem, RatioItem
from autoscore.card.inputs import NumberInput
from autoscore.card.items import scored_names
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.card.tables import Patients
from autoscore.card.tally import Tally, Texts, nullable
from autoscore.card.units import score_data
from autoscore.evaluate.prediction import Prediction

_OFFER_PARTIAL = " In Python, `partial=True` scores without it, and says so."
# In the order of a report.
NAMES = ("news2", "news", "mews", "qsofa", "rems", "raps", "cart", "shock_index")


@dataclass(frozen=True)
class PublishedScore:
    """A published score. Columns are found under their usual names.

    A row with a missing input gets no total. An impossible value, or a child, is refused with a warning. An
    absent column is an error, unless `partial` is set and over half are there; the result is then named
    after what it lacks.

    Each method takes `patients` as a `Scorecard` does. `declared` says what is known of a column, such as
    the vital sign that it holds, by the column's name.
    """

    name: str

    @property
    def title(self) -> str:
        """The score's printed name."""
        return _load(self.name).name

    @property
    def variables(self) -> list[str]:
        """The standard names of the inputs that it needs."""
        return _load(self.name).variables

    @property
    def is_ratio(self) -> bool:
        """Whether the score is a bare ratio, which has no points and no `card`."""
        return isinstance(_load(self.name).items[0], RatioItem)

    @property
    def card(self) -> Scorecard:
        """The score as a card, to print or export. It reads columns by their standard names and units."""
        if self.is_ratio:
            raise InputError(f"{self.title} is a ratio, not a sum of points, so it cannot be a card.")
        return _load(self.name)

    def total(self, patients: Patients, *, partial: bool = False) -> "pd.Series[Any]":
        """Return each patient's total."""
        scored = self._warned(patients, partial=partial, way_out=_OFFER_PARTIAL)
        return pd.Series(scored.totals, scored.tally.index, name=scored.label if scored.lacks else "total")

    def points(self, patients: Patients, *, partial: bool = False) -> pd.DataFrame:
        """Return each item's points."""
        if self.is_ratio:
            raise InputError(f"{self.title} is a ratio, and has no points. Use `total`.")
        scored = self._warned(patients, partial=partial, way_out=_OFFER_PARTIAL)
        return scored.tally.points()[list(scored.items)]

    def band(self, patients: Patients) -> "pd.Series[Any]":
        """Return each patient's response band, as an ordered category. A partial score has none."""
        if not _load(self.name).actions:
            raise InputError(f"{self.title} has no published response bands. Use `total`.")
        scored = self._warned(patients, partial=False)
        return pd.Series(scored.response_columns()["band"], scored.tally.index, name="band")

    def explain(self, patients: Patients, *, declared: Declarations = None) -> pd.DataFrame:
        """Return `total`, any red score, response and alert, what was `not_recorded`, and what was `refused`."""
        scored = self._scored(VitalColumns(patients, declared), partial=False)
        card, tally = scored.card, scored.tally
        columns = {"total": scored.totals}
        if card.danger_signs:
            # One red item is enough, even where another is not recorded.
            columns["red_score"] = pd.arrays.BooleanArray(tally.danger, ~scored.complete & ~tally.danger)
        if card.actions:
            columns |= scored.response_columns() | {"alert": card.alerts(tally)}
        if card.danger_signs:
            columns |= {"danger_signs": tally.sign_words(), "unchecked_signs": tally.unchecked_names()}
        columns |= {"not_recorded": scored.not_recorded(), "refused": scored.refusals(tally.refused)}
        return pd.DataFrame(columns, tally.index)

    def prediction(self, table: Patients, declared: Declarations = None) -> Prediction:
        """Score a table for evaluation, as a partial score if a few of the inputs are absent."""
        return self._scored(VitalColumns.recognised(table, declared), partial=True).prediction()

    def standard_table(self, patients: Patients, declared: Declarations = None) -> pd.DataFrame:
        """Return the table as `card` reads it: a column for each input, in its standard name and unit."""
        scored = self._scored(VitalColumns(patients, declared), partial=False)
        # A number that the card refuses as it was written stays so, for `monitor` to tell a change of unit.
        for key, wanted in scored.card.all_inputs.items():
            if isinstance(wanted, NumberInput) and key in scored.vitals.sources(key):
                written = read_numbers(scored.vitals.written(key))
                kept = (scored.table[key] == np.inf) & np.isinf(wanted.checked(written))
                scored.table[key] = scored.table[key].mask(kept, written)
        return scored.table

    def __repr__(self) -> str:
        return f"published({self.name!r})"

    def _scored(self, vitals: VitalColumns, *, partial: bool, way_out: str = "") -> "_ScoredVitals":
        scored = _ScoredVitals(self.name, vitals)
        if scored.lacks and not (partial and scored.mostly_there):
            raise InputError(
                f"{self.title} needs {_words(scored.lacks)}, for which the table has no column. Name such a "
                f"column {' or '.join(map(repr, scored.lacks))}.{way_out if scored.mostly_there else ''}"
            )
        return scored

    def _warned(self, patients: Patients, *, partial: bool, way_out: str = "") -> "_ScoredVitals":
        scored = self._scored(VitalColumns(patients), partial=partial, way_out=way_out)
        if (refused := scored.tally.refused).any():
            row = int(refused.argmax())
            message = (
                f"Row {scored.tally.index[row]}: {scored.refusals(np.arange(len(refused)) == row)[row]}. "
                f"{refused.sum():,} row(s) refused: they get no total. `explain` lists them."
            )
            warnings.warn(message, RefusedValueWarning, stacklevel=3)
        return scored


class _BandNumbers(PublishedScore):
    """A score whose total is its response band's number, from 0 for the lowest."""

    def total(self, patients: Patients, *, partial: bool = False) -> "pd.Series[Any]":
        codes = self.band(patients).cat.codes
        return codes.astype("Int64").mask(codes < 0).rename("total")


class _ScoredVitals:
    """A published card's tally of a table's vital signs, less the items that the table has no column for."""

    def __init__(self, name: str, vitals: VitalColumns) -> None:
        self.name, self.vitals = name, vitals
        self.card = card = _load(name)
        self.publication: dict[str, Any] = card.origin.settings
        conditions = [each for item in card.items if isinstance(item, HighestItem) for each in item.highest]
        self.stand_ins = {key: other for each in conditions for key, other in each.stand_ins.items()}
        unread = [key for key in card.variables if not vitals.sources(key)]
        self.lacks = [key for key in unread if not vitals.sources(self.stand_ins.get(key, key))]
        self.mostly_there = 2 * len(self.lacks) < len(card.variables)
        self.label = f"{card.name} without {_words(self.lacks)} (partial)" if self.lacks else card.name
        self.items = {name: at for at, name in enumerate(card.item_names) if name not in self.lacks}
        self.ratio = card.items[0].quantity if isinstance(card.items[0], RatioItem) else None

    @cached_property
    def table(self) -> pd.DataFrame:
        columns = {key: self.vitals.cells(key) for key in self.card.all_inputs}
        # A stand-in that is not needed is not read, so that "3T" for a GCS refuses no one who has an ACVPU.
        for key, stand_in in self.stand_ins.items():
            columns[stand_in] = columns[stand_in].where(columns[key].isna().to_numpy())
        arrays = {key: cells.array for key, cells in columns.items()}
        return pd.DataFrame(arrays, self.vitals.table.index, copy=False)

    @cached_property
    def tally(self) -> Tally:
        return self.card.tally(self.table)

    @cached_property
    def score(self) -> Floats:
        """The points that are certain, or the ratio; NaN for a child."""
        score = self.tally.sums
        if self.ratio:
            values = {key: self.tally.span(key) for key in self.card.variables}
            score = np.where(values[self.ratio.denominator].least > 0, self.ratio.span(values).least, np.nan)
        return np.where(self.tally.outside, np.nan, score)

    @cached_property
    def complete(self) -> Mask:
        unscored = np.any([self.tally.item_unscored(at) for at in self.items.values()], axis=0)
        return np.asarray(~unscored & ~np.isnan(self.score))

    @property
    def totals(self) -> Any:
        return self.score if self.ratio else nullable(self.tally.sums, ~self.complete)

    def refusals(self, rows: Mask) -> Texts:
        """Say why each of some refused rows was refused, and leave the others blank."""
        reasons = np.full(len(rows), "", object)
        for key, refused in self.tally.refusals():
            for row in np.flatnonzero(refused & rows).tolist():
                reasons[row] = "; ".join(filter(None, [reasons[row], self.vitals.refusal(key, row)]))
        reasons[self.tally.outside] = self.card.out_of_scope
        return reasons

    def not_recorded(self) -> Texts:
        if self.ratio:
            return self.tally.listed((key, np.isnan(self.tally.values(key))) for key in self.card.variables)
        return self.tally.missing_names()

    def response_columns(self) -> dict[str, Any]:
        """Return each row's `band`, and its `monitoring` and `action` where those are published."""
        card, starts = self.card, [band.lowest for band in self.card.actions]
        responses = [{"name": band.name, "action": band.action} for band in card.actions]
        for response, how_often in zip(responses, self.publication.get("monitoring", ()), strict=False):
            response["monitoring"] = how_often
        positions = np.searchsorted(starts, self.score, side="right") - 1
        if "red_score" in self.publication and card.threshold:
            red = starts.index(card.threshold.total)
            responses.insert(red, self.publication["red_score"])
            positions = np.select([positions >= red, self.tally.danger], [positions + 1, red], positions)
        positions[~self.complete] = -1
        codes, names = pd.factorize(np.array([each["name"] for each in responses], object))
        bands = pd.Categorical.from_codes(np.append(codes, -1)[positions], pd.Index(names), ordered=True)
        columns: dict[str, Any] = {"band": bands}
        for key in ("monitoring", "action"):
            if any(texts := [each.get(key, "") for each in responses]):
                columns[key] = np.array([*texts, ""], object)[positions]
        if "action" in columns:
            columns["action"][self.tally.danger & ~self.complete] = card.danger_action
        return columns

    def prediction(self) -> Prediction:
        adults = ~self.tally.outside
        if len(adults) and not adults.any():
            raise InputError(f"{self.card.name} is for adults, and these are all children. Leave it out.")
        name = f"{self.name}_partial" if self.lacks else self.name
        refused = self.tally.refused & adults if (self.tally.refused & adults).any() else None
        danger = self.tally.danger & adults if self.card.danger_signs else None
        note = " ".join(filter(None, self._notes()))
        return Prediction(
            name, self.label, self.score, None, "published", note, self.complete, refused, danger
        )

    def _notes(self) -> Iterator[str]:
        vitals, children = self.vitals, self.tally.outside
        if self.lacks:
            yield f"Not the published {self.card.name}: the table lacks {_words(self.lacks)}."
        read = (each for key in scored_names(self.card.items) for each in vitals.sources(key))
        yield f"Read from {', '.join(str(vitals.written(key).name) for key in dict.fromkeys(read))}."
        if gaps := (~self.complete & ~children).sum():
            fate = "they are left out of its comparisons" if self.ratio else "each such input scored 0 points"
            yield f"{gaps:,} of {len(self.score):,} rows had an input missing or impossible; {fate}."
        if any(vitals.sources(key) for key in self.stand_ins.values() if key in ("gcs", "acvpu")):
            yield self.publication.get("convention", "")
        if "spo2_scale" in self.card.all_inputs and not vitals.sources("spo2_scale"):
            yield "SpO2 scale 1 throughout."
        if children.any():
            yield f"It is for adults, so {children.sum():,} child row(s) are left out of its comparisons."


def published(name: str) -> PublishedScore:
    """Return a published score.

    Parameters
    ----------
    name : str
        news, news2, mews, raps, rems, cart, qsofa or shock_index; or news2_band, for NEWS2's band numbers.

    Examples
    --------
    >>> visit = {"resp_rate": 24, "sbp": 96, "gcs": 15}
    >>> published("qSOFA").total(visit).tolist()
    [2]
    """
    known = {each.replace("_", ""): each for each in (*NAMES, "news2_band")}
    key = known.get(re.sub(r"[\s_-]", "", str(name).lower()))
    if key == "news2_band":
        return _BandNumbers("news2")
    if key is None:
        why = "Its table could not be verified." if str(name).lower().startswith("serp") else ""
        raise InputError(f"There is no published score {name!r} here. {why or suggestion(str(name), NAMES)}")
    return PublishedScore(key)


def published_predictions(
    table: pd.DataFrame, declared: Declarations = None, *, names: Sequence[str] | None = None
) -> list[Prediction]:
    """Return the named scores, or else each one that has over half of its inputs in a table of adults."""
    if names is not None and not names:
        return []
    vitals = VitalColumns.recognised(table, declared)
    if names is None:
        possible = (_ScoredVitals(name, vitals) for name in NAMES)
        return [
            each.prediction() for each in possible if each.mostly_there and each.tally.outside.mean() <= 0.5
        ]
    scores = {score.name: score for score in map(published, names)}
    return [score._scored(vitals, partial=True).prediction() for score in scores.values()]


@cache
def _load(name: str) -> Scorecard:
    return parse(Scorecard, score_data(f"published/{name}"), name)


def _words(keys: Sequence[str]) -> str:
    *others, last = map(spoken, keys)
    return f"{', '.join(others)} and {last}" if others else last
