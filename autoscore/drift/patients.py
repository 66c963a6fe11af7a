"""Changes in who comes: period by period, and in one table against a card's development data."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.cells import Mask, level_key
from autoscore.card.errors import Finding
from autoscore.card.expressions import HighestItem
from autoscore.card.items import LevelItem
from autoscore.card.origin import ItemSummary
from autoscore.card.scorecard import Scorecard
from autoscore.data.outcomes import Observed
from autoscore.drift.alerts import Alert, Departure, Reference, Signal, cohens_h, find_alerts
from autoscore.drift.recording import MOST_LEVELS, Recording
from autoscore.drift.stream import ItemValues, Stream, stored_summaries
from autoscore.evaluate.concerns import TOLERATED

# A shift that is certain, and at least this part of the size that alerts, is still worth a line.
_WORTH_A_LINE = 1 / 3
# The customary line for a standardised difference. It must also be three standard errors.
_NOTABLE = 0.1


def check_patients(stream: Stream, recording: Recording) -> tuple[list[Alert], list[Alert]]:
    """Return an alert per period and shifted variable, and likewise the shifts too small for one."""
    total = _total_signal(stream)
    signals = [each for variable in stream.variables for each in _signals(stream, variable, recording)]
    alerts, smaller = (
        _clearest(find_alerts("patients", signals, size, [total])) for size in (1, _WORTH_A_LINE)
    )
    # The total speaks only for small shifts that add up, when no variable explains it.
    explained = {alert.period for alert in [*alerts, *recording.alerts]}
    alerts += [
        each for each in find_alerts("patients", [total], beside=signals) if each.period not in explained
    ]
    raised = {(alert.period, alert.variable) for alert in [*alerts, *recording.alerts]}
    return alerts, [alert for alert in smaller if (alert.period, alert.variable) not in raised]


def _clearest(alerts: Iterator[Alert]) -> list[Alert]:
    """Keep one alert per period and variable: the mean if it moved, or else the band that moved most."""

    def clarity(alert: Alert) -> tuple[float, ...]:
        return alert.signal == "mean", -alert.periods_pooled, round(abs(alert.z), 6), alert.z

    return list({(alert.period, alert.variable): alert for alert in sorted(alerts, key=clarity)}.values())


def _signals(stream: Stream, variable: ItemValues, recording: Recording) -> Iterator[Signal]:
    item, summary = variable.item, stream.references[variable]
    if not (visits := sum(summary.patients[:-1])):
        return
    counted = stream.judged & variable.recorded
    for name in {variable.name, *item.inputs}.intersection(recording.distorted):
        counted &= ~recording.distorted[name]
    if variable.values is not None and summary.mean is not None:
        shift = stream.windows.mean(
            variable.values, counted, Reference(summary.mean, visits, summary.sd or 0)
        )
        unit = item.unit if item.unit in ("", "%") else f" {item.unit}"
        yield variable.signal("mean", shift, "{title}: the mean {0.mean_moved}{unit}.", unit=unit)
    for name, group, hit, count in _groups(variable, summary):
        shift = stream.windows.share(hit, counted, Reference(min(count / visits, 1), visits))
        yield variable.signal(name, shift, "{title}: the share {group} {0.share_moved}.", group=group)


def _groups(variable: ItemValues, summary: ItemSummary) -> Iterator[tuple[str, str, Mask, int]]:
    """Yield each band, and each common level that shares a band, with its visits and its reference count."""
    item = variable.item
    for band, (text, _) in enumerate(item.bands):
        quoted = f"with {text!r}" if isinstance(item, LevelItem | HighestItem) else f"at {text}"
        yield "band", quoted, variable.bands == band, summary.patients[band]
    if isinstance(item, LevelItem):
        alone = {level_key(group[0]) for group in item.groups if len(group) == 1}
        for level, count in Counter(summary.levels).most_common(MOST_LEVELS):
            if level_key(level) not in alone and (hit := variable.has_level(level)).any():
                yield "level", f"with {item.level_text(level)!r}", hit, count


def _total_signal(stream: Stream) -> Signal:
    prediction = stream.mended.prediction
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
    name, shift = stream.score_name, stream.windows.mean(prediction.score, stream.judged, reference)
    return Signal(name, "mean", shift, lambda seen: f"The mean {name} {seen.mean_moved}.")


class _Comparison(NamedTuple):
    measure: str
    development: float
    here: float
    difference: float = np.nan
    error: float = np.nan


def population_table(card: Scorecard, variables: Sequence[ItemValues], observed: Observed) -> pd.DataFrame:
    """Set each mean and share beside the development data's, if the card has them, with their difference.

    `difference` is standardised; for shares it is Cohen's h. Bands are shares of the recorded values.
    """
    outcome, stored, lines = observed.outcome, stored_summaries(card), []
    # Events in all of follow-up depend on its length, which the card does not store.
    if not observed.censored:
        before = (card.development.events, card.development.patients) if card.development else (0, 0)
        measure = outcome.risk_headings[-1] if outcome.grades else "event rate"
        lines.append(
            (
                outcome.variable,
                outcome.title,
                *_shares(measure, (observed.event.sum(), len(observed)), before),
            )
        )
    n_outcomes = len(lines)
    for each in variables[: len(card.items)]:
        lines += [(each.name, each.item.heading, *line) for line in _compared(each, stored.get(each.name))]
    table = pd.DataFrame(lines, columns=["variable", "label", *_Comparison._fields])
    size, ratio = table["difference"].abs(), table["here"] / table["development"]
    # A rare outcome can double without reaching the customary line.
    large = (size >= _NOTABLE) | ((table.index < n_outcomes) & ~ratio.between(*TOLERATED))
    return table.assign(notable=large & (size >= 3 * table["error"])).drop(columns="error")


def _compared(variable: ItemValues, before: ItemSummary | None) -> Iterator[_Comparison]:
    now = variable.summary(np.ones(len(variable.bands), bool))
    # The last count of a summary is of the gaps.
    *here, gaps_here = now.patients
    *then, gaps_then = before.patients if before else [0] * len(now.patients)
    if now.mean is not None:
        if before and before.mean is not None and (spread := np.hypot(now.sd or 0, before.sd or 0) / 2**0.5):
            difference = (now.mean - before.mean) / spread
            yield _Comparison("mean", before.mean, now.mean, difference, _error(sum(here), sum(then)))
        else:
            yield _Comparison("mean", np.nan, now.mean)
    for at, band in enumerate(variable.item.bands):
        yield _shares(band.text, (here[at], sum(here)), (then[at], sum(then)))
    measure = "not recorded, or refused" if variable.refused.any() else "not recorded"
    yield _shares(measure, (gaps_here, gaps_here + sum(here)), (gaps_then, gaps_then + sum(then)))


def _shares(measure: str, now: tuple[int, int], before: tuple[int, int]) -> _Comparison:
    """Compare two counts, each with the number that it is out of."""
    here, then = (count / visits if visits else np.nan for count, visits in (now, before))
    return _Comparison(measure, then, here, cohens_h(here, then), _error(now[1], before[1]))


def _error(visits: int, other_visits: int) -> float:
    return float(np.sqrt(1 / max(visits, 1) + 1 / max(other_visits, 1)))


def population_findings(table: pd.DataFrame) -> Iterator[Finding]:
    """Name each variable that differs, by its mean or else by the share that differs most."""
    notable = table[table["notable"]]
    # Of a flag's two bands, the one that grew is named.
    size = (notable["difference"] + 1e-9).abs().mask(notable["measure"] == "mean", np.inf)
    changes = []
    for line in notable.loc[size.groupby(notable["variable"], sort=False).idxmax()].to_dict("records"):
        reading, measure = Departure(line["here"], line["development"], line["difference"]), line["measure"]
        change = reading.mean_moved if measure == "mean" else reading.share_moved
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
