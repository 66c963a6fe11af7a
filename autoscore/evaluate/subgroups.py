"""The measures within each subgroup."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from autoscore.data.outcomes import Binary
from autoscore.evaluate import areas
from autoscore.evaluate.alerts import accuracy_at
from autoscore.evaluate.calibration import observed_expected
from autoscore.evaluate.intervals import Estimate
from autoscore.evaluate.names import MAIN_METRIC
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.scored import Cohort, Record, Scored

# The spread of fewer events says little of the error, and their interval would look far too sure.
FEWEST_EVENTS = 5


def subgroup_records(
    predictions: list[Prediction], cohort: Cohort, threshold: float | None
) -> Iterator[Record]:
    """Yield each prediction's discrimination and, for the card, its calibration and alerts too."""
    plain = replace(cohort, groupings=())
    card, *rivals = (replace(each, complete=None, refused=None) for each in predictions)
    rivals = [replace(each, risk=None) for each in rivals]
    for grouping in cohort.groupings:
        for code, group in enumerate(grouping.groups):
            rows = np.flatnonzero(grouping.codes == code)
            members = plain.take(rows)
            for prediction in (card, *rivals):
                scored = Scored.on(prediction.take(rows), members)
                found = _discrimination(scored)
                if prediction is card and members.target.label == cohort.target.label:
                    found |= _in_use(scored, threshold)
                place = {**scored.names, "variable": grouping.variable, "group": group}
                yield from (place | scored.record(metric, found[metric]) for metric in found)


def _discrimination(scored: Scored) -> dict[str, Estimate]:
    observed, sample = scored.cohort.observed, scored.cohort.sample
    found = {MAIN_METRIC[observed.outcome.kind]: sample.interval(scored.discrimination, "share")}
    if isinstance(observed, Binary):
        precision = areas.average_precision(scored.ranks, scored.cohort.target)
        found["average_precision"] = sample.interval(precision, "logit")
    if scored.cohort.informative < FEWEST_EVENTS:
        return {metric: Estimate(each.estimate) for metric, each in found.items()}
    return found


def _in_use(card: Scored, threshold: float | None) -> dict[str, Estimate]:
    found, target = {}, card.cohort.target
    if card.prediction.risk is not None:
        seen = observed_expected(target.risk(card.prediction.risk), target)
        found["observed_expected"] = card.cohort.sample.interval(seen, "log")
    if threshold is not None:
        accuracy = accuracy_at(card, threshold)
        found |= {name: accuracy[name] for name in ("sensitivity", "specificity", "ppv", "alerts_per_100")}
    return found
