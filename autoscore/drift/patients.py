"""Changes in who comes: period by period, and in one table against a card's development data."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import Mask, level_key
from autoscore.card.errors import Finding
from autoscore.card.expressions import HighestItem
from autoscore.card.items import LevelItem
from autoscore.card.origin import Development, ItemSummary
from autoscore.card.scorecard import Scorecard
from autoscore.data.outcomes import Observed
from autoscore.drift.alerts import (
    Alert,
    Departure,
    Reference,
    Signal,
    from_to,
    mean_from_to,
    z_limit,
)
from autoscore.drift.recording import MOST_LEVELS, Recording
from autoscore.drift.stream import ItemValues, Stream, level_counts
from autoscore.evaluate.concerns import TOLERATED

# A shift that is certain, and at least this part of the size that alerts, is still worth a line.
_WORTH_A_LINE = 1 / 3


def check_patients(stream: Stream, recording: Recording) -> tuple[list[Alert], list[Alert]]:
    """Return an alert per period and shifted variable, and likewise the shifts too small for one."""
    signals: list[Signal] = []
    for variable, summary in zip(stream.variables, stream.summaries, strict=True):
        counted = stream.judged & variable.recorded
        for name in {variable.name, *variable.item.inputs}.intersection(recording.distorted):
            counted = counted & ~recording.distorted[name]
        signals += _signals(stream, variable, summary, counted)
    total = _total_signal(stream)
    limit = z_limit([signal.shift for signal in [*signals, total]])
    alerts = _clearest(signals, limit, 1)
    # The total speaks only for small shifts that add up, when no variable explains it.
    explained = {alert.period for alert in [*alerts, *recording.alerts]}
    alerts += [alert for alert in total.alerts(limit) if alert.period not in explained]
    raised = {alert[:2] for alert in [*alerts, *recording.alerts]}
    return alerts, [alert for alert in _clearest(signals, limit, _WORTH_A_LINE) if alert[:2] not in raised]


def _clearest(signals: list[Signal], limit: float, least_size: float) -> list[Alert]:
    """Keep one alert per period and variable: the mean if it moved, or else the band that moved most."""
    alerts = [alert for signal in signals for alert in signal.alerts(limit, least_size)]
    alerts.sort(
        key=lambda alert: (alert.signal == "mean", -alert.periods_pooled, round(abs(alert.z), 6), alert.z)
    )
    return list({alert[:2]: alert for alert in alerts}.values())


def _signals(stream: Stream, variable: ItemValues, summary: ItemSummary, counted: Mask) -> Iterator[Signal]:
    item, visits = variable.item, sum(summary.patients[:-1])
    if not visits:
        return
    if variable.values is not None and summary.mean is not None:
        reference = Reference(summary.mean, visits, summary.sd or 0)
        shift = stream.windows.mean(variable.values, counted, reference)
        unit = item.unit if item.unit in ("", "%") else f" {item.unit}"
        yield Signal(
            variable.name,
            "patients",
            "mean",
            shift,
            lambda seen: f"{item.title}: the mean {mean_from_to(seen)}{unit}.",
        )
    for signal, text, hit, count in _groups(variable, summary):

        def sentence(seen: Departure, text: str = text) -> str:
            return f"{item.title}: the share {text} {from_to(seen)}."

        shift = stream.windows.share(hit, counted, Reference(min(count / visits, 1), visits))
        yield Signal(variable.name, "patients", signal, shift, sentence)


def _groups(variable: ItemValues, summary: ItemSummary) -> Iterator[tuple[str, str, Mask, int]]:
    """Yield each band, and each common level that shares a band, with its visits and its reference count."""
    item = variable.item
    for band, (text, _) in enumerate(item.bands):
        quoted = f"with {text!r}" if isinstance(item, LevelItem | HighestItem) else f"at {text}"
        yield "band", quoted, variable.bands == band, summary.patients[band]
    if isinstance(item, LevelItem):
        alone = {level_key(group[0]) for group in item.groups if len(group) == 1}
        common = dict(level_counts(summary).most_common(MOST_LEVELS))
        for code, level in enumerate(variable.levels):
            if (key := level_key(level)) in common and key not in alone:
                yield (
                    "level",
                    f"with {item.level_text(level)!r}",
                    np.asarray(variable.codes) == code,
                    common[key],
                )


def _total_signal(stream: Stream) -> Signal:
    prediction = stream.mended[0]
    if stream.development and stream.development.totals:
        weights = np.array(stream.development.totals, np.float64)
        card = stream.watched.card
        scores = card.min_total + card.step * np.arange(len(weights), dtype=np.float64)
    else:
        scores = prediction.score[stream.early & ~np.isnan(prediction.score)]
        weights = np.ones(len(scores))
    visits = max(weights.sum(), 1)
    mean = float(weights @ scores / visits)
    reference = Reference(mean, visits, float(np.sqrt(weights @ (scores - mean) ** 2 / visits)))
    name = "total" if prediction.kind == "scorecard" else "score"
    shift = stream.windows.mean(prediction.score, stream.judged, reference)
    return Signal(name, "patients", "mean", shift, lambda seen: f"The mean {name} {mean_from_to(seen)}.")


# The customary line for a standardised difference. It must also be three standard errors.
_NOTABLE = 0.1

Line = dict[str, Any]


def population_table(card: Scorecard, variables: Sequence[ItemValues], observed: Observed) -> pd.DataFrame:
    """Set each mean and share beside the development data's, if the card has them, with their difference.

    `difference` is standardised; for shares it is Cohen's h. Bands are shares of the recorded values.
    """
    development, everyone = card.development, np.ones(len(observed), bool)
    lines = list(_outcome_lines(development, observed))
    n_outcomes = len(lines)
    for variable in variables[: len(card.items)]:
        lines += _item_lines(variable, variable.summary(everyone), variable.development)
    table = pd.DataFrame(lines)
    size, ratio = table["difference"].abs(), table["here"] / table["development"]
    # A rare outcome can double without reaching the customary line.
    large = (size >= _NOTABLE) | ((table.index < n_outcomes) & ~ratio.between(*TOLERATED))
    return table.assign(notable=large & (size >= 3 * table["error"])).drop(columns="error")


def _outcome_lines(development: Development | None, observed: Observed) -> Iterator[Line]:
    outcome = observed.outcome
    # Events in all of follow-up depend on its length, which the card does not store.
    if not observed.censored:
        names = {"variable": outcome.variable, "label": outcome.title}
        before = (development.events, development.patients) if development else None
        measure = outcome.risk_headings[-1] if outcome.grades else "event rate"
        yield names | _share(measure, (int(observed.event.sum()), len(observed)), before)


def _item_lines(variable: ItemValues, now: ItemSummary, before: ItemSummary | None) -> Iterator[Line]:
    item = variable.item
    names, recorded = {"variable": item.variable, "label": item.heading}, sum(now.patients[:-1])
    if now.mean is not None:
        line = {
            "measure": "mean",
            "development": np.nan,
            "here": now.mean,
            "difference": np.nan,
            "error": np.nan,
        }
        if before and before.mean is not None and (spread := np.hypot(now.sd or 0, before.sd or 0) / 2**0.5):
            line["development"], line["difference"] = before.mean, (now.mean - before.mean) / spread
            line["error"] = np.sqrt(1 / recorded + 1 / max(sum(before.patients[:-1]), 1))
        yield names | line
    for at, band in enumerate(item.bands):
        then = (before.patients[at], sum(before.patients[:-1])) if before else None
        yield names | _share(band.text, (now.patients[at], recorded), then)
    gaps = (before.patients[-1], sum(before.patients)) if before else None
    measure = "not recorded, or refused" if variable.refused.any() else "not recorded"
    yield names | _share(measure, (now.patients[-1], sum(now.patients)), gaps)


def _share(measure: str, now: tuple[int, int], before: tuple[int, int] | None) -> Line:
    here, then = (pair[0] / pair[1] if pair and pair[1] else np.nan for pair in (now, before))
    error = np.sqrt(1 / max(now[1], 1) + 1 / max(before[1], 1)) if before else np.nan
    difference = 2 * (np.arcsin(np.sqrt(here)) - np.arcsin(np.sqrt(then)))
    return {"measure": measure, "development": then, "here": here, "difference": difference, "error": error}


def population_findings(table: pd.DataFrame) -> Iterator[Finding]:
    """Name each variable that differs, by its mean or else by the share that differs most."""
    notable = table[table["notable"]]
    # Of a flag's two bands, the one that grew is named.
    size = notable["difference"].abs() + 1e-9 * notable["difference"] + 1e9 * (notable["measure"] == "mean")
    changes = []
    for line in notable.loc[size.groupby(notable["variable"], sort=False).idxmax()].to_dict("records"):
        reading, measure = Departure(line["here"], line["development"], line["difference"]), line["measure"]
        change = mean_from_to(reading) if measure == "mean" else from_to(reading)
        changes.append(f"{line['label']} ({measure}) {change}")
        if measure == "mean" and _looks_rescaled(reading):
            message = (
                f"The mean of {line['variable']!r} {change}, which suggests another unit or coding. If so, its "
                "points are wrong: convert it, or name its unit with `units`, and run this again."
            )
            yield Finding("rescaled", line["variable"], message, concern=True)
    if changes:
        message = f"These patients differ from the development data: {'; '.join(changes)}."
        yield Finding("population", "", message, concern=True)


def _looks_rescaled(mean: Departure) -> bool:
    """Say whether a mean moved further than other patients would take it. `size` is in standard deviations."""
    low, high = sorted((mean.observed, mean.expected))
    return abs(mean.size) > 4 or (abs(mean.size) > 0.5 and 0 < 5 * low < high)
