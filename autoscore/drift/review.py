"""Every check of a stream, and the verdict."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding, listing
from autoscore.card.tally import Mask
from autoscore.drift import trends
from autoscore.drift.alerts import KINDS, Alert
from autoscore.drift.events import Events
from autoscore.drift.outcomes import Fared, check_outcomes
from autoscore.drift.patients import check_patients
from autoscore.drift.recording import Recording, check_recording
from autoscore.drift.shifts import FEWEST_TESTED, WIDTHS
from autoscore.drift.stream import Stream
from autoscore.drift.verdict import Answer, answer, lines

_NOTABLE_VOLUME = 1 / 3


@dataclass(frozen=True, eq=False)
class Drift:
    """What changed in a stream of visits. Printing it gives the verdict.

    `smaller_shifts` are beyond chance, but too small for an alert.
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


def review(stream: Stream, events: Events | None) -> Drift:
    """Check the recording first, so that a fault in it is not taken for a change in patients or outcomes."""
    calendar = stream.calendar
    recording = check_recording(stream)
    in_patients, smaller = check_patients(stream, recording)
    fared = check_outcomes(stream, events, recording.misscored, in_patients) if events else None
    alerts = sorted([*recording.alerts, *in_patients, *(fared.alerts if fared else [])])
    verdict = {kind: answer(kind, alerts, calendar) for kind in KINDS}
    if fared is None:
        why = "too few visits have both a score and an outcome" if events else "there are no outcomes"
        verdict["outcomes"] = Answer("outcomes", None, f"How patients fare cannot be told, as {why}")
    elif not fared.alerts and _spoilt(stream, recording).any():
        steady = verdict["outcomes"]
        verdict["outcomes"] = steady._replace(
            heading=f"{steady.heading}, in the {calendar.unit}s that can be judged"
        )
    too_few = stream.windows.sums(stream.judged)[-1] < FEWEST_TESTED
    untested = float(too_few[calendar.period][stream.judged].mean())
    if untested > 0.9 and not alerts:
        verdict = {"patients": Answer("patients", None, "Nothing can be told, as there are too few visits")}
    table = pd.DataFrame(alerts, columns=Alert._fields).drop(columns="level")
    findings = [*_volume(stream), *(_outcome_notes(stream, events, recording, fared) if events else ())]
    if untested > 0.25:
        message = (
            f"{untested:.0%} of the visits were not tested, as {WIDTHS[-1]} {calendar.unit}s together held fewer "
            f"than {FEWEST_TESTED}. Give more visits, or longer periods (--by)."
        )
        findings.append(Finding("untested", "", message, concern=True))
    return Drift(
        stream.watched.title,
        calendar.unit,
        _reference_text(stream),
        tuple(sorted(verdict.values(), key=lambda each: not each.changed)),
        table.assign(period=[calendar.labels[alert.period] for alert in alerts]),
        tuple(lines(smaller, calendar)),
        tuple(findings),
        trends.tables(stream, events),
    )


def _spoilt(stream: Stream, recording: Recording) -> Mask:
    """Mark the periods in which the recording spoilt most scores."""
    return stream.calendar.sums(recording.misscored) > stream.calendar.sums() / 2


def _reference_text(stream: Stream) -> str:
    if stream.development:
        return f"the card's development data ({stream.development.patients:,} visits)"
    return f"{stream.calendar.span(0, stream.n_early - 1)} ({stream.early.sum():,} visits)"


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
    stream: Stream, events: Events, recording: Recording, fared: Fared | None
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
