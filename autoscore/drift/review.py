"""Every check of a stream in turn, its verdict, and its tables by period."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.cells import Mask
from autoscore.card.conditions import variables_of
from autoscore.card.errors import Finding, listing
from autoscore.data.privacy import can_show
from autoscore.drift.alerts import FEWEST_TESTED, KINDS, WIDTHS, Alert, Calendar, Kind, share_text
from autoscore.drift.outcomes import OutcomeCheck, VisitOutcomes, check_outcomes, rows_by_period
from autoscore.drift.patients import check_patients
from autoscore.drift.recording import Recording, check_recording
from autoscore.drift.stream import ItemValues, Stream
from autoscore.evaluate.calibration import observed_expected
from autoscore.evaluate.intervals import Estimate, Sample
from autoscore.evaluate.ranks import ratio
from autoscore.evaluate.scored import MeasuredCohort, Scored

_NOTABLE_VOLUME = 1 / 3
_STEADY: dict[Kind, str] = {
    "recording": "No change in the recording",
    "patients": "No change in the patients",
    "outcomes": "No change in how the same patients fare",
}
_ADVICE: dict[Kind, str] = {
    "recording": "Look at the data feed first: the scores of these visits may be wrong or absent.",
    "patients": "This alone does not make the risks wrong, but it can change the number of alerts.",
    "outcomes": "The stated risks no longer hold. If the change lasts, recalibrate on the recent visits.",
}


class Answer(NamedTuple):
    """Whether one kind of change took place, and in which variables. None is "cannot be told"."""

    kind: Kind
    changed: bool | None
    heading: str
    variables: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    advice: str = ""

    @property
    def sentence(self) -> str:
        return self.heading + (f": {', '.join(self.variables)}." if self.variables else ".")


@dataclass(frozen=True, eq=False)
class Drift:
    """What changed in a stream of visits. Printing it gives the verdict.

    Attributes
    ----------
    title, unit, reference : str
        What was watched, the length of a period, and what each period was compared with.
    verdict : tuple of Answer
        For the recording, the patients and the outcomes: whether they `changed`, and the `lines` that say how.
    alerts : DataFrame
        A row for each period and change, as in alerts.csv.
    smaller_shifts : tuple of str
        Shifts that are beyond chance, but too small for an alert.
    findings : tuple of Finding
        What else was noticed.
    tables : dict of DataFrame
        By period: `periods`, `variables`, `bands` and `attribution`; and `attribution_change`.
    """

    title: str
    unit: str
    reference: str
    verdict: tuple[Answer, ...]
    alerts: pd.DataFrame
    smaller_shifts: tuple[str, ...]
    findings: tuple[Finding, ...]
    tables: dict[str, pd.DataFrame]

    def __str__(self) -> str:
        return "\n".join(
            text for each in self.verdict for text in (each.sentence, *(f"  - {line}" for line in each.lines))
        )

    __repr__ = __str__


def review(stream: Stream, events: VisitOutcomes | None, noticed: Sequence[Finding]) -> Drift:
    """Check the recording first, so that a fault in it is not taken for a change in patients or outcomes."""
    calendar = stream.calendar
    recording = check_recording(stream)
    in_patients, smaller = check_patients(stream, recording)
    fared = check_outcomes(stream, events, recording.misscored, in_patients) if events else None
    alerts = sorted([*recording.alerts, *in_patients, *(fared.alerts if fared else [])])
    verdict = {kind: _answer(kind, alerts, calendar) for kind in KINDS}
    if fared is None:
        why = "too few visits have both a score and an outcome" if events else "there are no outcomes"
        verdict["outcomes"] = Answer("outcomes", None, f"How patients fare cannot be told, as {why}")
    elif not fared.alerts and _spoilt(stream, recording).any():
        heading = f"{_STEADY['outcomes']}, in the {calendar.unit}s that can be judged"
        verdict["outcomes"] = Answer("outcomes", False, heading)
    too_few = stream.windows.sums(stream.judged)[-1] < FEWEST_TESTED
    untested = float(too_few[calendar.period][stream.judged].mean())
    if untested > 0.9 and not alerts:
        verdict = {"patients": Answer("patients", None, "Nothing can be told, as there are too few visits")}
    table = pd.DataFrame(alerts, columns=Alert._fields).drop(columns="level")
    findings = [*_unscored(stream), *_volume(stream)]
    if events:
        findings += _outcome_notes(stream, events, recording, fared)
    if untested > 0.25:
        message = (
            f"{untested:.0%} of the visits were not tested, as {WIDTHS[-1]} {calendar.unit}s together held fewer "
            f"than {FEWEST_TESTED}. Give more visits, or choose longer periods with `by`."
        )
        findings.append(Finding("untested", "", message, concern=True))
    return Drift(
        stream.watched.title,
        calendar.unit,
        _reference_text(stream),
        tuple(sorted(verdict.values(), key=lambda each: not each.changed)),
        table.assign(period=[calendar.labels[alert.period] for alert in alerts]),
        tuple(_lines(smaller, calendar)),
        (*findings, *noticed),
        _tables(stream, events),
    )


def _answer(kind: Kind, alerts: Sequence[Alert], calendar: Calendar) -> Answer:
    own = [alert for alert in alerts if alert.kind == kind]
    if not own:
        return Answer(kind, False, _STEADY[kind])
    variables = tuple(dict.fromkeys(alert.variable for alert in own))
    return Answer(kind, True, KINDS[kind], variables, tuple(_lines(own, calendar)), _ADVICE[kind])


def _lines(alerts: Sequence[Alert], calendar: Calendar) -> list[str]:
    """Give each change one line: its latest figures, and the periods in which it showed."""
    changes: dict[tuple[str, str, str, bool], list[Alert]] = {}
    for alert in sorted(alerts):
        # Which band of a variable moved most varies by chance, so those are one change.
        what = ("", False) if alert.kind == "patients" else (alert.signal, alert.z > 0)
        changes.setdefault((alert.variable, alert.level, *what), []).append(alert)
    return [_line(change, calendar) for change in changes.values()]


def _line(change: list[Alert], calendar: Calendar) -> str:
    first, last = change[0].period, change[-1].period
    shown = max(change, key=lambda alert: (calendar.whole[alert.period], alert.period))
    when = calendar.span(first, last)
    if len(change) <= last - first:
        when = f"{len(change)} {calendar.unit}s between {calendar.labels[first]} and {calendar.labels[last]}"
    pooled = f"the {shown.periods_pooled} {calendar.unit}s to " if shown.periods_pooled > 1 else ""
    figures = f"; figures for {pooled}{calendar.labels[shown.period]}" if pooled or first < last else ""
    return f"{shown.detail.removesuffix('.')} (in {when}{figures})."


def _spoilt(stream: Stream, recording: Recording) -> Mask:
    """Mark the periods in which the recording spoilt most scores."""
    return stream.calendar.sums(recording.misscored) > stream.calendar.sums() / 2


def _reference_text(stream: Stream) -> str:
    if stream.development:
        return f"the card's development data ({stream.development.patients:,} visits)"
    return f"{stream.calendar.span(0, stream.n_early - 1)} ({stream.early.sum():,} visits)"


def _unscored(stream: Stream) -> Iterator[Finding]:
    prediction = stream.prediction
    if prediction.refused is not None:
        yield Finding("refused", "", f"{prediction.note} At the bedside, such visits get no total.")
    if (absent := np.isnan(prediction.score)).any():
        message = (
            f"{absent.sum():,} of {len(absent):,} visits have no total, as an item without points for "
            '"not recorded" has no value. The rates leave them out.'
        )
        yield Finding("unscored", "", message, bool(absent.mean() > 0.2))
    in_signs = variables_of(stream.watched.card.danger_signs)
    for each in stream.variables:
        if each.column and each.name in in_signs and (unchecked := 1 - each.recorded.mean()) > 0.5:
            message = (
                f"{each.name!r} has no usable value in {share_text(unchecked)} of visits, so the danger signs "
                "that read it were not checked there."
            )
            yield Finding("unchecked_signs", each.name, message, concern=True)


def _volume(stream: Stream) -> Iterator[Finding]:
    """The number of visits raises no alert, as it depends on holidays and on how the file was drawn."""
    calendar, visits = stream.calendar, stream.calendar.sums()
    whole = calendar.whole
    if whole.sum() < 2 or calendar.unit == "day":
        return
    usual = np.median(visits[whole][: stream.n_early])
    odd = whole & (np.abs(visits - usual) > max(_NOTABLE_VOLUME * usual, 5 * np.sqrt(usual)))
    if odd.any():
        furthest = int(np.argmax(np.abs(visits - usual) * odd))
        message = (
            f"The number of visits was far from the early {usual:,.0f} a {calendar.unit} in {odd.sum()} "
            f"{calendar.unit}(s), most of all in {calendar.span(furthest, furthest)} ({visits[furthest]:,.0f})."
        )
        yield Finding("volume", "", message)


def _outcome_notes(
    stream: Stream, events: VisitOutcomes, recording: Recording, fared: OutcomeCheck | None
) -> Iterator[Finding]:
    calendar, labels = stream.calendar, np.array(stream.calendar.labels)
    visits, counted = calendar.sums(), calendar.sums(events.weight)
    if (late := (events.overdue(calendar) > 0) | ((counted == 0) & (visits > 0))).any():
        message = (
            f"Outcomes are late or absent in {listing(labels[late], 6)}. A change is reported there only if it "
            "holds whatever they turn out to be."
        )
        yield Finding("late_outcomes", events.variable, message)
    if (blind := _spoilt(stream, recording)).any():
        message = (
            f"In {listing(labels[blind], 6)}, the recording spoilt most scores, so outcomes were judged on few "
            "visits or none."
        )
        yield Finding("outcomes_not_judged", events.variable, message, concern=True)
    if fared and fared.unfollowed:
        message = (
            f"{listing(fared.unfollowed)} moved the scores, but the outcomes did not follow. That fits a new "
            "device or way of measuring as well as it fits other patients."
        )
        yield Finding("unfollowed_shift", fared.unfollowed[0], message, concern=True)


def _tables(stream: Stream, events: VisitOutcomes | None) -> dict[str, pd.DataFrame]:
    inputs = (_variable_columns(stream, variable) for variable in stream.variables if variable.column)
    return {
        "periods": _periods(stream).join(_outcomes(stream, events)) if events else _periods(stream),
        **_attribution(stream),
        "variables": _stacked(stream.calendar, inputs),
        "bands": _stacked(stream.calendar, _band_columns(stream)),
    }


def _periods(stream: Stream) -> pd.DataFrame:
    calendar, score, card = stream.calendar, stream.prediction.score, stream.watched.card
    columns: dict[str, Any] = {
        "period": calendar.labels,
        "visits": calendar.sums().astype(int),
        "partial": ~calendar.whole,
        "mean_score": calendar.means(score),
    }
    if card.threshold or card.danger_signs:
        alerting = stream.prediction.alerting().score
        reached = alerting >= (card.threshold.total if card.threshold else np.inf)
        columns["alert_rate"] = calendar.means(reached, ~np.isnan(alerting))
    if stream.prediction.danger is not None:
        columns["danger_sign_rate"] = calendar.means(stream.prediction.danger)
    return pd.DataFrame(columns)


def _outcomes(stream: Stream, events: VisitOutcomes) -> pd.DataFrame:
    calendar, prediction = stream.calendar, stream.prediction
    columns = {
        "outcomes_known": calendar.sums(events.known).astype(int),
        "outcomes_late": events.overdue(calendar) > 0,
        "event_rate": calendar.means(events.event, events.weight),
    }
    names = [events.observed.main_metric]
    if prediction.risk is not None:
        columns["expected_rate"] = calendar.means(events.risk(prediction.risk), events.known)
        names.append("observed_expected")
    headings = [name + end for name in names for end in ("", "_lower", "_upper")]
    measures = pd.DataFrame([row[: len(headings)] for row in _measures(stream, events)], columns=headings)
    return pd.concat([pd.DataFrame(columns), measures], axis=1)


def _measures(stream: Stream, events: VisitOutcomes) -> Iterator[tuple[float, ...]]:
    """Yield each period's discrimination and observed/expected, with their intervals."""
    prediction, known = stream.prediction.take(events.known), events.known
    patients = None if stream.patients is None else stream.patients[known]
    for rows in rows_by_period(stream.calendar.period[known], len(stream.calendar)):
        rows = rows[~np.isnan(prediction.score[rows])]
        ranking = calibration = Estimate()
        if can_show(len(rows)):
            sample = Sample(len(rows), None if patients is None else patients[rows])
            scored = Scored.on(prediction.take(rows), MeasuredCohort("", events.observed.take(rows), sample))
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
    names = [variable.name for variable in stream.items]
    by_item = ({"variable": name, "share": calendar.means(shares[:, at])} for at, name in enumerate(names))
    found = {"attribution": _stacked(calendar, by_item)}
    latest = calendar.period >= max(len(calendar) - stream.n_early, stream.n_early)
    ends = [shares[rows & ~np.isnan(shares[:, 0])] for rows in (stream.early, latest)]
    if can_show(min(map(len, ends))):
        first, last = (end.mean(axis=0) for end in ends)
        changes = pd.DataFrame({"variable": names, "at_start": first, "at_end": last, "change": last - first})
        found["attribution_change"] = changes.sort_values(
            "change", ascending=False, kind="stable", ignore_index=True
        )
    return found


def _variable_columns(stream: Stream, variable: ItemValues) -> dict[str, Any]:
    means, summary = stream.calendar.means, stream.references[variable]
    return {
        "variable": variable.name,
        "mean": np.nan if variable.values is None else means(variable.values),
        "not_recorded": means(variable.as_recorded == variable.item.n_bands),
        "refused": means(variable.refused),
        "other_unit": means(variable.other_unit.rows) if variable.other_unit else 0.0,
        "reference_mean": np.nan if summary.mean is None else summary.mean,
        "reference_sd": np.nan if summary.sd is None else summary.sd,
        "reference_not_recorded": summary.patients[-1] / max(sum(summary.patients), 1),
    }


def _band_columns(stream: Stream) -> Iterator[dict[str, Any]]:
    """Give each band's share of the recorded values."""
    for variable in stream.items:
        visits = stream.references[variable].patients[:-1]
        for at, band in enumerate(variable.item.bands):
            yield {
                "variable": variable.name,
                "band": band.text,
                "share": stream.calendar.means(variable.bands == at, variable.recorded),
                "reference_share": visits[at] / max(sum(visits), 1),
            }


def _stacked(calendar: Calendar, parts: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Make one table of parts that each have a row for every period."""
    return pd.concat([pd.DataFrame({"period": calendar.labels, **part}) for part in parts], ignore_index=True)
