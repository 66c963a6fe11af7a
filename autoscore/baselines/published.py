"""NEWS2, MEWS and the other published scores, on the same items as a card."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autoscore.baselines.bedside import WORDS, Bedside, with_accepted_range
from autoscore.baselines.charts import NAMES, Chart, load_chart
from autoscore.baselines.scoring import Scoring, lacking, words
from autoscore.card.cells import Floats
from autoscore.card.errors import InputError, RefusedValueWarning, suggestion
from autoscore.card.origin import Origin
from autoscore.card.risk import ActionBand
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Patients
from autoscore.data.columns import Declared
from autoscore.evaluate.prediction import Prediction

Declarations = Mapping[str, Declared] | None

ADULT_AGE = 16


@dataclass(frozen=True)
class PublishedScore:
    """A published score. Columns are found under their usual names.

    A row with a missing input gets no total, and one with an impossible value is refused with a warning. An
    absent column is an error, unless `partial` is set; the result is then named after what it lacks.
    """

    name: str
    chart: Chart

    @property
    def title(self) -> str:
        return self.chart.title

    @property
    def variables(self) -> list[str]:
        return list(self.chart.inputs)

    def total(self, patients: Patients, *, partial: bool = False) -> "pd.Series[Any]":
        """Return each patient's total."""
        scoring = self._warned(patients, partial=partial)
        name = scoring.label if scoring.lacks else "total"
        return pd.Series(self._totals(scoring), scoring.bedside.index, name=name)

    def points(self, patients: Patients, *, partial: bool = False) -> pd.DataFrame:
        """Return each item's points."""
        if self.chart.ratio:
            raise InputError(f"{self.title} is a ratio, and has no points. Use `total`.")
        scoring = self._warned(patients, partial=partial)
        return pd.DataFrame({key: _whole(part) for key, part in scoring.parts.items()}, scoring.bedside.index)

    def band(self, patients: Patients) -> "pd.Series[Any]":
        """Return each patient's response band, as an ordered category. A partial score has none."""
        if not self.chart.responses:
            raise InputError(f"{self.title} has no published response bands. Use `total`.")
        scoring = self._warned(patients, partial=False)
        return pd.Series(self._bands(scoring), scoring.bedside.index, name="band")

    def explain(self, patients: Patients, *, declared: Declarations = None) -> pd.DataFrame:
        """Return `total`, any red score and response, what was `not_recorded`, and what was `refused`."""
        scoring = self._scoring(Bedside(patients, declared), partial=False)
        responses = self.chart.responses
        columns = {"total": self._totals(scoring)}
        if self.chart.red_score:
            # One red item is enough, even where another is not recorded.
            red = scoring.highest_item >= self.chart.red_score
            columns["red_score"] = pd.arrays.BooleanArray(red, ~np.isfinite(scoring.total) & ~red)
        if responses:
            columns["band"] = self._bands(scoring)
        for field in ("monitoring", "action"):
            if any(texts := [getattr(each, field) for each in responses]):
                columns[field] = np.array([*texts, ""], object)[scoring.responses]
        columns |= {"not_recorded": scoring.not_recorded(), "refused": scoring.refusals()}
        return pd.DataFrame(columns, scoring.bedside.index)

    def prediction(self, table: Patients, declared: Declarations = None) -> Prediction:
        """Score a table for evaluation, as a partial score if a few of the inputs are absent."""
        return self._prediction(self._scoring(Bedside(table, declared).without_empty_columns(), partial=True))

    @property
    def card(self) -> Scorecard:
        """The score as a plain card, to print or export. It reads only its `variables`, in standard units."""
        chart = self.chart
        if chart.ratio:
            raise InputError(f"{self.title} is a ratio, not a sum of points, so it cannot be a card.")
        # A card's actions go by the total alone, so they would play down a red score.
        responses = () if chart.red_score else chart.responses
        ends = [*((each.lowest or 0) - 1 for each in responses[1:]), None]
        return Scorecard(
            name=self.title + (" (SpO2 scale 1)" if chart.spo2_scale_2 else ""),
            population="Adults",
            items=tuple(map(with_accepted_range, chart.items)),
            actions=tuple(
                ActionBand(lowest=each.lowest or 0, highest=end, name=each.name, action=each.action)
                for each, end in zip(responses, ends, strict=False)
            ),
            origin=Origin(method="published", settings={"source": chart.source}),
        )

    def __repr__(self) -> str:
        return f"published({self.name!r})"

    def _scoring(self, bedside: Bedside, *, partial: bool) -> Scoring:
        lacks = lacking(self.chart, bedside)
        possible = _mostly_there(self.chart, lacks)
        if lacks and not (partial and possible):
            way_out = " In Python, `partial=True` scores without it, and says so." if possible else ""
            raise InputError(
                f"{self.title} needs {words(lacks)}, for which the table has no column. Name such a column "
                f"{' or '.join(map(repr, lacks))}.{way_out}"
            )
        return Scoring(self.chart, bedside)

    def _warned(self, patients: Patients, *, partial: bool) -> Scoring:
        scoring = self._scoring(Bedside(patients), partial=partial)
        if len(rows := np.flatnonzero(scoring.refused)):
            message = (
                f"Row {scoring.bedside.index[rows[0]]}: {scoring.refusal(rows[0])}. {len(rows):,} row(s) "
                "refused: they get no total. `explain` lists them."
            )
            warnings.warn(message, RefusedValueWarning, stacklevel=3)
        return scoring

    def _totals(self, scoring: Scoring) -> Any:
        return scoring.total if self.chart.ratio else _whole(scoring.total)

    def _bands(self, scoring: Scoring) -> Any:
        names = [each.name for each in self.chart.responses]
        distinct = list(dict.fromkeys(names))
        codes = np.array([*map(distinct.index, names), -1])[scoring.responses]
        return pd.Categorical.from_codes(codes, pd.Index(distinct), ordered=True)

    def _prediction(self, scoring: Scoring) -> Prediction:
        complete = np.isfinite(scoring.total)
        if self.chart.ratio:
            score = scoring.total
        else:
            score = np.asarray(sum(np.nan_to_num(part, posinf=0) for part in scoring.parts.values()))
        name = f"{self.name}_partial" if scoring.lacks else self.name
        refused = scoring.refused if scoring.refused.any() else None
        return Prediction(name, scoring.label, score, None, "published", _note(scoring), complete, refused)


class _BandNumbers(PublishedScore):
    """A score whose total is its response band's number, from 0 for the lowest."""

    def total(self, patients: Patients, *, partial: bool = False) -> "pd.Series[Any]":
        codes = self.band(patients).cat.codes
        return codes.astype("Int64").mask(codes < 0).rename("total")


def published(name: str) -> PublishedScore:
    """Return news, news2, mews, raps, rems, cart, qsofa or shock_index.

    >>> visit = {"resp_rate": 24, "sbp": 96, "gcs": 15}
    >>> published("qSOFA").total(visit).tolist()
    [2]
    """
    known = {each.replace("_", ""): each for each in (*NAMES, "news2_band")}
    key = known.get(re.sub(r"[\s_-]", "", str(name).lower()))
    if key == "news2_band":
        return _BandNumbers("news2", load_chart("news2"))
    if key is None:
        why = "Its table could not be verified." if str(name).lower().startswith("serp") else ""
        raise InputError(f"There is no published score {name!r} here. {why or suggestion(str(name), NAMES)}")
    return PublishedScore(key, load_chart(key))


def published_predictions(
    table: pd.DataFrame, declared: Declarations = None, *, names: Sequence[str] | None = None
) -> list[Prediction]:
    """Return the named scores, or else each one that has over half of its inputs in the table."""
    if names is not None and not names:
        return []
    bedside = Bedside(table, declared).without_empty_columns()
    scores = {score.name: score for score in map(published, names or NAMES)}.values()
    return [
        score._prediction(score._scoring(bedside, partial=True))
        for score in scores
        if names or _mostly_there(score.chart, lacking(score.chart, bedside))
    ]


def _mostly_there(chart: Chart, lacks: Sequence[str]) -> bool:
    return 2 * len(lacks) < len(chart.inputs)


def _note(scoring: Scoring) -> str:
    chart, bedside = scoring.chart, scoring.bedside
    gaps, rows = int((~np.isfinite(scoring.total)).sum()), len(bedside.index)
    treatment = "they are left out of its comparisons" if chart.ratio else "each such input scored 0 points"
    children = int((bedside.numbers("age") < ADULT_AGE).sum())
    read = dict.fromkeys(bedside.column_name(key) for part in scoring.parts for key in scoring.sources(part))
    sentences = [
        scoring.lacks and f"Not the published {chart.title}: the table lacks {words(scoring.lacks)}.",
        f"Read from {', '.join(read)}.",
        gaps and f"{gaps:,} of {rows:,} rows had an input missing or impossible; {treatment}.",
        any(bedside.sources(item.variable) for key, item in chart.stand_ins.items() if key != "on_oxygen")
        and chart.convention,
        chart.spo2_scale_2 and not bedside.sources("spo2_scale") and f"{WORDS['spo2_scale']} 1 throughout.",
        children and f"It is for adults; the age is under {ADULT_AGE} in {children:,} row(s).",
    ]
    return " ".join(each for each in sentences if isinstance(each, str))


def _whole(values: Floats) -> Any:
    absent = ~np.isfinite(values)
    return pd.arrays.IntegerArray(np.where(absent, 0, values).astype(np.int64), absent)
