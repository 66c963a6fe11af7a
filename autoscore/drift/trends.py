"""The measures of each period, as tables. They describe the scores as they were given, faults included."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from autoscore.drift.events import Events, rows_by_period
from autoscore.drift.stream import Stream
from autoscore.evaluate.calibration import observed_expected
from autoscore.evaluate.intervals import Estimate, Sample
from autoscore.evaluate.names import MAIN_METRIC
from autoscore.evaluate.periods import FEWEST_DESCRIBED
from autoscore.evaluate.ranks import ratio
from autoscore.evaluate.scored import Cohort, Scored


def tables(stream: Stream, events: Events | None) -> dict[str, pd.DataFrame]:
    periods = _periods(stream)
    if events:
        periods = pd.concat([periods, _outcomes(stream, events)], axis=1)
    return {
        "periods": periods,
        **_attribution(stream),
        "variables": _variables(stream),
        "bands": _bands(stream),
    }


def _periods(stream: Stream) -> pd.DataFrame:
    calendar, score, threshold = stream.calendar, stream.prediction.score, stream.watched.threshold
    columns: dict[str, Any] = {
        "period": calendar.labels,
        "visits": calendar.sums().astype(int),
        "partial": ~calendar.whole,
        "mean_score": calendar.means(score),
    }
    if threshold is not None:
        columns["alert_rate"] = calendar.means(score >= threshold, ~np.isnan(score))
    return pd.DataFrame(columns)


def _outcomes(stream: Stream, events: Events) -> pd.DataFrame:
    calendar, prediction = stream.calendar, stream.prediction
    columns = {
        "outcomes_known": calendar.sums(events.known).astype(int),
        "outcomes_late": events.overdue(calendar) > 0,
        "event_rate": calendar.means(events.event, events.weight),
    }
    names = [MAIN_METRIC[events.observed.outcome.kind]]
    if prediction.risk is not None:
        columns["expected_rate"] = calendar.means(events.risk(prediction.risk), events.known)
        names.append("observed_expected")
    headings = [name + end for name in names for end in ("", "_lower", "_upper")]
    measures = pd.DataFrame([row[: len(headings)] for row in _measures(stream, events)], columns=headings)
    return pd.concat([pd.DataFrame(columns), measures], axis=1)


def _measures(stream: Stream, events: Events) -> Iterator[tuple[float, ...]]:
    """Yield each period's discrimination and observed/expected, with their intervals."""
    prediction, known = stream.prediction.take(events.known), events.known
    patients = None if stream.patients is None else stream.patients[known]
    for rows in rows_by_period(stream.calendar.period[known], len(stream.calendar)):
        rows = rows[~np.isnan(prediction.score[rows])]
        ranking = calibration = Estimate()
        if len(rows) >= FEWEST_DESCRIBED:
            sample = Sample(len(rows), None if patients is None else patients[rows])
            scored = Scored.on(prediction.take(rows), Cohort("", events.observed.take(rows), sample))
            ranking = sample.interval(scored.discrimination, "share")
            if (risks := scored.prediction.risk) is not None:
                target = scored.cohort.targets[events.question]
                calibration = sample.interval(observed_expected(target.risk(risks), target), "log")
        yield *ranking, *calibration


def _attribution(stream: Stream) -> dict[str, pd.DataFrame]:
    """Give each variable's share of a visit's absolute attribution, averaged over visits.

    Changes are from the start of the stream to as many periods at its end.
    """
    calendar, sizes = stream.calendar, np.abs(stream.attributions)
    shares = ratio(sizes, sizes.sum(axis=1, keepdims=True))
    names = [variable.name for variable in stream.variables]
    by_period = [
        pd.DataFrame({"period": calendar.labels, "variable": name, "share": calendar.means(shares[:, at])})
        for at, name in enumerate(names)
    ]
    found = {"attribution": pd.concat(by_period, ignore_index=True)}
    latest = calendar.period >= max(len(calendar) - stream.n_early, stream.n_early)
    ends = [shares[rows & ~np.isnan(shares[:, 0])] for rows in (stream.early, latest)]
    if min(map(len, ends)) >= FEWEST_DESCRIBED:
        first, last = (end.mean(axis=0) for end in ends)
        changes = pd.DataFrame({"variable": names, "at_start": first, "at_end": last, "change": last - first})
        found["attribution_change"] = changes.sort_values(
            "change", ascending=False, kind="stable", ignore_index=True
        )
    return found


def _variables(stream: Stream) -> pd.DataFrame:
    calendar, parts = stream.calendar, []
    for variable, summary in zip(stream.variables, stream.summaries, strict=True):
        columns = {
            "period": calendar.labels,
            "variable": variable.name,
            "mean": np.nan if variable.values is None else calendar.means(variable.values),
            "not_recorded": calendar.means(variable.as_recorded == variable.item.n_bands),
            "refused": calendar.means(variable.refused),
            "other_unit": calendar.means(variable.other_unit.rows) if variable.other_unit else 0.0,
            "reference_mean": np.nan if summary.mean is None else summary.mean,
            "reference_sd": np.nan if summary.sd is None else summary.sd,
            "reference_not_recorded": summary.patients[-1] / max(sum(summary.patients), 1),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _bands(stream: Stream) -> pd.DataFrame:
    """Give each band's share of the recorded values."""
    calendar, parts = stream.calendar, []
    for variable, summary in zip(stream.variables, stream.summaries, strict=True):
        for at, band in enumerate(variable.item.bands):
            columns = {
                "period": calendar.labels,
                "variable": variable.name,
                "band": band.text,
                "share": calendar.means(variable.bands == at, variable.recorded),
                "reference_share": summary.patients[at] / max(sum(summary.patients[:-1]), 1),
            }
            parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
