"""Changes in who comes: each variable's mean, bands and levels, and the total."""

from collections.abc import Iterator

import numpy as np

from autoscore.card.cells import level_key
from autoscore.card.items import LevelItem
from autoscore.card.origin import ItemSummary
from autoscore.card.tally import Mask
from autoscore.drift.alerts import Alert, Reading, Signal, from_to, mean_from_to
from autoscore.drift.recording import MOST_LEVELS, Recording
from autoscore.drift.shifts import Level, z_limit
from autoscore.drift.stream import Stream
from autoscore.drift.variables import Variable, level_counts

# A shift that is certain, and at least this part of the size that alerts, is still worth a line.
_WORTH_A_LINE = 1 / 3


def check_patients(stream: Stream, recording: Recording) -> tuple[list[Alert], list[Alert]]:
    """Return an alert per period and shifted variable, and likewise the shifts too small for one."""
    signals = [
        signal
        for variable, summary, distorted in zip(
            stream.variables, stream.summaries, recording.distorted, strict=True
        )
        for signal in _signals(stream, variable, summary, stream.judged & variable.recorded & ~distorted)
    ]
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


def _signals(stream: Stream, variable: Variable, summary: ItemSummary, counted: Mask) -> Iterator[Signal]:
    item, visits = variable.item, sum(summary.patients[:-1])
    if not visits:
        return
    if variable.values is not None and summary.mean is not None:
        reference = Level(summary.mean, visits, summary.sd or 0)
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

        def sentence(seen: Reading, text: str = text) -> str:
            return f"{item.title}: the share {text} {from_to(seen)}."

        shift = stream.windows.share(hit, counted, Level(min(count / visits, 1), visits))
        yield Signal(variable.name, "patients", signal, shift, sentence)


def _groups(variable: Variable, summary: ItemSummary) -> Iterator[tuple[str, str, Mask, int]]:
    """Yield each band, and each common level that shares a band, with its visits and its reference count."""
    item = variable.item
    for band, (text, _) in enumerate(item.bands):
        quoted = f"with {text!r}" if isinstance(item, LevelItem) else f"at {text}"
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
        scores = np.arange(len(weights), dtype=np.float64)
    else:
        scores = prediction.score[stream.early & ~np.isnan(prediction.score)]
        weights = np.ones(len(scores))
    visits = max(weights.sum(), 1)
    mean = float(weights @ scores / visits)
    reference = Level(mean, visits, float(np.sqrt(weights @ (scores - mean) ** 2 / visits)))
    name = "total" if prediction.kind == "scorecard" else "score"
    shift = stream.windows.mean(prediction.score, stream.judged, reference)
    return Signal(name, "patients", "mean", shift, lambda seen: f"The mean {name} {mean_from_to(seen)}.")
