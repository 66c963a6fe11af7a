"""The alerts of a whole stream, in a few sentences for each kind of change."""

from collections.abc import Sequence
from typing import NamedTuple

from autoscore.drift.alerts import KINDS, Alert, Kind
from autoscore.evaluate.periods import Calendar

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


def answer(kind: Kind, alerts: Sequence[Alert], calendar: Calendar) -> Answer:
    own = [alert for alert in alerts if alert.kind == kind]
    if not own:
        return Answer(kind, False, _STEADY[kind])
    variables = tuple(dict.fromkeys(alert.variable for alert in own))
    return Answer(kind, True, KINDS[kind], variables, tuple(lines(own, calendar)), _ADVICE[kind])


def lines(alerts: Sequence[Alert], calendar: Calendar) -> list[str]:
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
    figures = f"; figures for {calendar.labels[shown.period]}" if first < last else ""
    if shown.periods_pooled > 1:
        figures = (
            f"; figures for the {shown.periods_pooled} {calendar.unit}s to {calendar.labels[shown.period]}"
        )
    return f"{shown.detail.removesuffix('.')} (in {when}{figures})."
