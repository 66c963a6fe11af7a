"""Faults and changes in the recording: units, refused and missing values, and new or vanished levels."""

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
    Alert,
    Departure,
    Reference,
    Shift,
    Signal,
    from_to,
    share_text,
    z_limit,
)
from autoscore.drift.stream import ItemValues, Stream, level_counts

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
    card = stream.watched.card
    # An expression that is named after an input would repeat that input's alerts.
    pairs = [
        (variable, summary)
        for variable, summary in zip(stream.variables, stream.summaries, strict=True)
        if variable.column or variable.name not in card.all_inputs
    ]
    scoring = {name for item in card.items for name in (item.variable, *item.inputs)}
    signals = [list(_signals(stream, *pair)) for pair in pairs]
    limit = z_limit([signal.shift for own in signals for signal in own])
    alerts, distorted, misscored = [], {}, np.zeros(len(stream.table), bool)
    for (variable, summary), own in zip(pairs, signals, strict=True):
        found = _foremost([alert for signal in own for alert in signal.alerts(limit)])
        alerts += found
        distorted[variable.name] = _visits_of(stream, [alert for alert in found if _distorts(alert)])
        if variable.name in scoring:
            unlisted = ~variable.recorded | _new_level_visits(variable, summary)
            misscored |= variable.bands > variable.item.n_bands
            misscored |= unlisted & _visits_of(stream, found)
            misscored |= _visits_of(stream, [alert for alert in found if alert.signal == "scale"])
    return Recording(alerts, distorted, misscored)


def _foremost(alerts: list[Alert]) -> list[Alert]:
    first: dict[int, int] = {}
    for alert in alerts:
        first[alert.period] = min(_PRECEDENCE[alert.signal], first.get(alert.period, len(_PRECEDENCE)))
    return [alert for alert in alerts if _PRECEDENCE[alert.signal] == first[alert.period]]


def _distorts(alert: Alert) -> bool:
    if alert.signal in ("refused", "missing"):
        return abs(alert.observed - alert.expected) >= _DISTORTING_GAPS
    return alert.signal != "unit"


def _visits_of(stream: Stream, alerts: list[Alert]) -> Mask:
    flagged = np.zeros(len(stream.calendar), bool)
    flagged[[alert.period for alert in alerts]] = True
    return flagged[stream.calendar.period]


def _signals(stream: Stream, variable: ItemValues, summary: ItemSummary) -> Iterator[Signal]:
    name, title, visits = variable.name, variable.item.title, sum(summary.patients)
    # A summary counts refused values among those not recorded.
    gaps = Reference(summary.patients[-1] / max(visits, 1), visits)
    yield Signal(
        name,
        "recording",
        "missing",
        stream.windows.share(~variable.recorded, stream.judged, gaps),
        lambda seen: f"{title}: the share not recorded {from_to(seen)}.",
    )
    if (refused := variable.bands > variable.item.n_bands).any():
        yield Signal(
            name,
            "recording",
            "refused",
            _faults(stream, refused, gaps),
            lambda seen: (
                f"{title} was refused, as unreadable or impossible, in {share_text(seen.observed)} of visits."
            ),
        )
    if other := variable.other_unit:
        yield Signal(
            name,
            "recording",
            "unit",
            _faults(stream, other.rows, gaps),
            lambda seen: (
                f"{title} looks recorded in {other.words}, in {share_text(seen.observed)} of visits."
            ),
        )
    if variable.codes is not None:
        yield from _level_signals(stream, variable, summary)
    else:
        yield from _scale_signal(stream, variable, summary)


def _faults(stream: Stream, faulty: Mask, gaps: Reference) -> Shift:
    """Test for more faulty values than at the start, or than the development data can have held."""
    usual = min(float(faulty[stream.early].mean()), _MOST_USUAL_REFUSED)
    reference = Reference(usual, int(stream.early.sum()))
    if stream.development and gaps.mean < usual:
        reference = gaps
    shift = stream.windows.share(faulty, np.ones(len(faulty), bool), reference)
    return replace(shift, size=np.maximum(shift.size, 0))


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
    shift = replace(shift, z=np.where(wild & (np.arange(len(shift.z)) == 0)[:, None], shift.z, np.nan))

    def sentence(seen: Departure) -> str:
        fahrenheit = abs(convert(seen.observed, "°F", "°C") - usual) < reference.sd < 2
        cause = "Fahrenheit in place of Celsius" if fahrenheit else "another unit or coding"
        return f"{variable.item.heading}: the mean {from_to(seen, '{:,.4g}'.format)}, which suggests {cause}."

    yield Signal(variable.name, "recording", "scale", shift, sentence)


def _new_levels(variable: ItemValues, summary: ItemSummary) -> Mask:
    """Mark the levels that neither the card nor the reference lists."""
    item = variable.item
    listed = {*level_counts(summary), *map(level_key, item.levels if isinstance(item, LevelItem) else ())}
    return np.array([level_key(level) not in listed for level in variable.levels], bool)


def _new_level_visits(variable: ItemValues, summary: ItemSummary) -> Mask:
    if variable.codes is None:
        return np.zeros(len(variable.bands), bool)
    return np.append(_new_levels(variable, summary), False)[variable.codes]


def _level_signals(stream: Stream, variable: ItemValues, summary: ItemSummary) -> Iterator[Signal]:
    codes, title, visits = np.asarray(variable.codes), variable.item.title, max(sum(summary.patients[:-1]), 1)
    counted = stream.judged & (codes >= 0)
    seen = np.bincount(codes[counted], minlength=len(variable.levels)) * _new_levels(variable, summary)
    seen *= variable.nameable
    # A level that the reference does not list may still have been there, but rare.
    rare = min(FEWEST_PATIENTS - 1, max(visits - sum(summary.levels.values()), 0))
    for code in np.argsort(-seen, kind="stable")[: min(MOST_LEVELS, can_show(seen).sum())]:
        shift = stream.windows.share(codes == code, counted, Reference(rare / visits, visits))

        def new(reading: Departure, level: str = variable.levels[code]) -> str:
            return f"{title} has a new level, {level!r}, in {share_text(reading.observed)} of visits."

        shift = replace(shift, size=shift.size.clip(0))
        yield Signal(variable.name, "recording", "new_level", shift, new, variable.levels[code])
    positions = {level_key(level): code for code, level in enumerate(variable.levels)}
    for level in sorted(summary.levels, key=lambda level: -summary.levels[level])[:MOST_LEVELS]:
        hit = codes == positions.get(level_key(level), len(positions))
        shift = stream.windows.share(hit, counted, Reference(min(summary.levels[level] / visits, 1), visits))

        def gone(reading: Departure, level: str = level) -> str:
            return f"{title} is no longer {level!r}, as it was in {share_text(reading.expected)} of visits."

        shift = replace(shift, z=np.where(shift.observed == 0, shift.z, np.nan))
        yield Signal(variable.name, "recording", "vanished_level", shift, gone, level)


def refusal_findings(variables: Sequence[ItemValues]) -> Iterator[Finding]:
    """Count each column's refused values. One in another unit, or mostly refused, is a concern."""
    for variable in variables:
        if variable.column is None:
            continue
        item, name, other = variable.item, variable.name, variable.other_unit
        recorded = max(int((variable.as_recorded != item.n_bands).sum()), 1)
        refused = int(variable.refused.sum())
        if other:
            count = int(other.rows.sum())
            fate = "They were refused" if variable.refused[other.rows].all() else "They were scored wrongly"
            way_out = (
                f"Give `units` {name}={other.unit.lstrip('°')}" if count > 0.95 * recorded else "Convert them"
            )
            message = (
                f"{count:,} values of {name!r} ({share_text(count / recorded)}) look recorded in {other.words}. "
                f"{fate}. {way_out}, and run this again."
            )
            yield Finding("wrong_unit", name, message, count >= 0.01 * recorded)
        elif refused:
            message = (
                f"{refused:,} value(s) of {name!r} ({share_text(refused / recorded)}) were refused, and count as "
                f"not recorded: {_why_refused(variable)}."
            )
            yield Finding("refused", name, message, refused >= 0.05 * recorded)
        elif not variable.recorded.any():
            yield Finding(
                "not_recorded",
                name,
                f"{name!r} is not recorded for any patient.",
                not variable.column.optional,
            )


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
    return float(wrong.sum() / max((variable.as_recorded != variable.item.n_bands).sum(), 1))
