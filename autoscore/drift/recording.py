"""Faults and changes in the recording: units, refused and missing values, and new or vanished levels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from autoscore.card.cells import Mask, level_key
from autoscore.card.errors import Finding, listing
from autoscore.card.items import LevelItem, NumericItem
from autoscore.card.origin import ItemSummary
from autoscore.card.units import convert
from autoscore.data.privacy import FEWEST_PATIENTS, can_show
from autoscore.drift.alerts import (
    WIDTHS,
    Alert,
    Departure,
    Reference,
    Shift,
    Signal,
    Windows,
    find_alerts,
    share_text,
)
from autoscore.drift.stream import ItemValues, Stream
from autoscore.evaluate.ranks import Codes

MOST_LEVELS = 30
# A column of which this share cannot be read is wrong as a whole.
SPOILT = 0.2
# However it was at the start, a larger share of refused values is never taken as usual.
_MOST_USUAL_REFUSED = 0.05
# Once this share more or less is missing, those who are left may be other patients.
_DISTORTING_GAPS = 0.1
# One fault shows in several signals. It is reported by those that come first here.
_PRECEDENCE = {"unit": 0, "scale": 0, "new_level": 1, "vanished_level": 1, "refused": 2, "missing": 3}


class Recording(NamedTuple):
    """The alerts, and the visits that they leave unfit for other tests.

    `distorted` has, by variable, the visits of periods in which its values say little about the
    patients. `misscored` visits got points for the recording rather than for their condition.
    """

    alerts: list[Alert]
    distorted: dict[str, Mask]
    misscored: Mask


def check_recording(stream: Stream) -> Recording:
    card, visits_of = stream.watched.card, stream.calendar.visits_of
    # An expression that is named after an input would repeat that input's alerts.
    checked = [each for each in stream.variables if each.column or each.name not in card.all_inputs]
    signals = [signal for variable in checked for signal in _signals(stream, variable)]
    alerts = _foremost(list(find_alerts("recording", signals)))
    scoring = {name for item in card.items for name in (item.variable, *item.inputs)}
    distorted, misscored = {}, np.zeros(len(stream.table), bool)
    for variable in checked:
        own = [alert for alert in alerts if alert.variable == variable.name]
        distorted[variable.name] = visits_of(alert.period for alert in own if _distorts(alert))
        if variable.name not in scoring:
            continue
        unlisted = ~variable.recorded
        if variable.codes is not None:
            unlisted |= np.append(_new_levels(variable, stream.references[variable]), False)[variable.codes]
        misscored |= variable.bands > variable.item.n_bands
        misscored |= unlisted & visits_of(alert.period for alert in own)
        misscored |= visits_of(alert.period for alert in own if alert.signal == "scale")
    alerts += find_alerts("recording", list(_scope_signal(stream)), beside=signals)
    return Recording(alerts, distorted, misscored)


def _scope_signal(stream: Stream) -> Iterator[Signal]:
    """Test the share of visits that get no total, as when a fault gives adults an age of 0."""
    if (scope := stream.watched.card.scope) and len(stream.outside):
        period = np.append(stream.calendar.period, stream.outside)
        outside, early = np.arange(len(period)) >= len(stream.table), period < stream.n_early
        windows = Windows(replace(stream.calendar, period=period), None)
        shift = windows.share(outside, ~early, Reference(outside[early].mean(), early.sum()))
        subject = f"The share of visits that the card is not for (it is for: {scope.words})"
        yield Signal(
            ", ".join(scope.variables), "scope", shift, lambda seen: f"{subject} {seen.share_moved}."
        )


def _foremost(alerts: list[Alert]) -> list[Alert]:
    last_first = sorted(alerts, key=lambda alert: -_PRECEDENCE[alert.signal])
    first = {(alert.period, alert.variable): _PRECEDENCE[alert.signal] for alert in last_first}
    return [alert for alert in alerts if _PRECEDENCE[alert.signal] == first[alert.period, alert.variable]]


def _distorts(alert: Alert) -> bool:
    if alert.signal in ("refused", "missing"):
        return abs(alert.observed - alert.expected) >= _DISTORTING_GAPS
    return alert.signal != "unit"


def _signals(stream: Stream, variable: ItemValues) -> Iterator[Signal]:
    summary = stream.references[variable]
    # A summary counts refused values among those not recorded.
    gaps = Reference(summary.patients[-1] / max(sum(summary.patients), 1), sum(summary.patients))
    shift = stream.windows.share(~variable.recorded, stream.judged, gaps)
    yield variable.signal("missing", shift, "{title}: the share not recorded {0.share_moved}.")
    if (refused := variable.bands > variable.item.n_bands).any():
        wording = "{title} was refused, as unreadable or impossible, in {0.share} of visits."
        yield variable.signal("refused", _faults(stream, refused, gaps), wording)
    if other := variable.other_unit:
        wording = "{title} looks recorded in {unit}, in {0.share} of visits."
        yield variable.signal("unit", _faults(stream, other.rows, gaps), wording, unit=other.words)
    if variable.codes is not None:
        yield from _level_signals(stream, variable, variable.codes, summary)
    else:
        yield from _scale_signal(stream, variable, summary)


def _faults(stream: Stream, faulty: Mask, gaps: Reference) -> Shift:
    """Test for more faulty values than at the start, or than the development data can have held."""
    usual = min(float(faulty[stream.early].mean()), _MOST_USUAL_REFUSED)
    reference = Reference(usual, int(stream.early.sum()))
    if stream.development and gaps.mean < usual:
        reference = gaps
    shift = stream.windows.share(faulty, np.ones(len(faulty), bool), reference)
    return shift._replace(size=shift.size.clip(0))


def _scale_signal(stream: Stream, variable: ItemValues, summary: ItemSummary) -> Iterator[Signal]:
    """Test for a mean that no change of patients would give, as when creatinine goes from mg/dL to µmol/L."""
    if variable.values is None or summary.mean is None or not summary.sd or not summary.percentiles:
        return
    usual, low, high = summary.mean, summary.percentiles[0], summary.percentiles[-1]
    reference = Reference(usual, sum(summary.patients[:-1]), summary.sd)
    shift = stream.windows.mean(variable.values, stream.judged, reference)
    mean = shift.observed[0]
    rescaled = (low > 0) & ((mean > max(2 * usual, high)) | (mean < min(usual / 2, low)))
    wild = rescaled | (np.abs(mean - usual) > 4 * summary.sd)
    # The periods on either side may hold both scales.
    wild = np.convolve(wild, np.ones(3))[1:-1] > 0
    unpooled = np.array(WIDTHS)[:, None] == 1

    def sentence(seen: Departure) -> str:
        fahrenheit = abs(convert(seen.observed, "°F", "°C") - usual) < reference.sd < 2
        cause = "Fahrenheit in place of Celsius" if fahrenheit else "another unit or coding"
        return f"{variable.item.heading}: the mean {seen.moved('{:,.4g}'.format)}, which suggests {cause}."

    yield Signal(variable.name, "scale", shift.only(wild & unpooled), sentence)


def _new_levels(variable: ItemValues, summary: ItemSummary) -> Mask:
    """Mark the levels that neither the card nor the reference lists."""
    assert isinstance(variable.item, LevelItem)
    listed = set(map(level_key, (*summary.levels, *variable.item.levels)))
    return np.array([level_key(level) not in listed for level in variable.levels], bool)


def _level_signals(
    stream: Stream, variable: ItemValues, codes: Codes, summary: ItemSummary
) -> Iterator[Signal]:
    counted, visits = stream.judged & (codes >= 0), max(sum(summary.patients[:-1]), 1)
    seen = np.bincount(codes[counted], minlength=len(variable.levels))
    seen *= _new_levels(variable, summary) & variable.nameable
    # A level that the reference does not list may still have been there, but rare.
    rare = min(FEWEST_PATIENTS - 1, max(visits - sum(summary.levels.values()), 0))
    for code in np.argsort(-seen, kind="stable")[: min(MOST_LEVELS, can_show(seen).sum())]:
        shift = stream.windows.share(codes == code, counted, Reference(rare / visits, visits))
        wording = "{title} has a new level, {level!r}, in {0.share} of visits."
        yield variable.signal(
            "new_level", shift._replace(size=shift.size.clip(0)), wording, variable.levels[code]
        )
    for level, count in Counter(summary.levels).most_common(MOST_LEVELS):
        usual = min(count / visits, 1)
        shift = stream.windows.share(variable.has_level(level), counted, Reference(usual, visits))
        wording = "{title} is no longer {level!r}, as it was in {usual} of visits."
        yield variable.signal(
            "vanished_level", shift.only(shift.observed == 0), wording, level, usual=share_text(usual)
        )


def refusal_findings(variables: Sequence[ItemValues]) -> Iterator[Finding]:
    """Count each column's refused values. One in another unit, or mostly refused, is a concern."""
    for variable in variables:
        if variable.column is None:
            continue
        name, recorded = variable.name, _n_given(variable)
        if other := variable.other_unit:
            count = int(other.rows.sum())
            fate = "refused" if variable.refused[other.rows].all() else "scored wrongly"
            way_out = (
                f"Give `units` {name}={other.unit.lstrip('°')}" if count > 0.95 * recorded else "Convert them"
            )
            message = (
                f"{count:,} values of {name!r} ({share_text(count / recorded)}) look recorded in {other.words}. "
                f"They were {fate}. {way_out}, and run this again."
            )
            yield Finding("wrong_unit", name, message, count >= 0.01 * recorded)
        elif count := int(variable.refused.sum()):
            message = (
                f"{count:,} value(s) of {name!r} ({share_text(count / recorded)}) were refused, and count as "
                f"not recorded: {_why_refused(variable)}."
            )
            yield Finding("refused", name, message, count >= 0.05 * recorded)
        elif not variable.recorded.any():
            message = f"{name!r} is not recorded for any patient."
            yield Finding("not_recorded", name, message, not variable.column.optional)


def _n_given(variable: ItemValues) -> int:
    return max(int((variable.as_recorded != variable.item.n_bands).sum()), 1)


def _why_refused(variable: ItemValues) -> str:
    item = variable.item
    if isinstance(item, NumericItem):
        return f"the card takes {item.accepted_text or 'plain numbers'}. If the unit differs, name it with `units`"
    assert isinstance(item, LevelItem)
    counts = np.bincount(np.asarray(variable.codes)[variable.refused])
    common = [
        variable.levels[code] for code in np.argsort(-counts)[:5] if counts[code] and variable.nameable[code]
    ]
    return f"the card knows {listing(item.levels)}" + (f", but not {listing(common)}" if common else "")


def unreadable_share(variable: ItemValues) -> float:
    """Return the share of a column's recorded values that are refused or in another unit."""
    wrong = variable.refused | (variable.other_unit.rows if variable.other_unit else False)
    return float(wrong.sum() / _n_given(variable))
