"""Real patients with a danger sign: their risk, and what alerting on the signs adds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from autoscore.card.cells import Mask
from autoscore.card.logic import TRUE
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Tally
from autoscore.data.norms import bedside_facts
from autoscore.data.privacy import can_show
from autoscore.data.vitals import standard_vitals, vital_signs
from autoscore.evaluate.alerts import accuracy_at, with_ends
from autoscore.evaluate.calibration import observed_expected
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.scored import MeasuredCohort, Record, Scored


def signs_present(card: Scorecard, tally: Tally, table: pd.DataFrame) -> dict[str, Mask]:
    """Return who has each of the card's signs or, if it has none, each usual sign that the table records."""
    if card.signs:
        return {sign.words: truth == TRUE for sign, truth in zip(card.signs, tally.signs, strict=True)}
    present, vitals = {}, standard_vitals(table)
    for key, facts in bedside_facts().measurements.items():
        if key in vitals:
            label, values = vital_signs()[key].label, vitals[key]
            if facts.danger_low is not None:
                present[f"{label} {facts.danger_low:g} or less"] = values <= facts.danger_low
            if facts.danger_high is not None:
                present[f"{label} {facts.danger_high:g} or more"] = values >= facts.danger_high
            if facts.danger_levels:
                present[f"{label}: {', '.join(facts.danger_levels)}"] = values.isin(facts.danger_levels)
    return {words: rows.to_numpy() for words, rows in present.items()}


def sign_records(card: Scored, signs: Mapping[str, Mask]) -> Iterator[Record]:
    """Yield the risk seen, and that of the total, with each sign. One that few patients have gets no figures."""
    either = np.any(list(signs.values()), axis=0)
    at = card.cohort.targets.index(card.cohort.target)
    for words, rows in {**signs, "Any sign": either, "No sign": ~either}.items():
        group = card.within(rows)
        record: Record = {"sign": words, "target": card.cohort.target.label}
        if not can_show((sample := group.cohort.sample).n_patients):
            yield record
            continue
        target = group.cohort.targets[at]
        others, events = sample.counts(target.event.astype(np.intp), 2, target.weights).T
        record |= {"n": sample.size, "events": int(target.event.sum())}
        record |= with_ends("observed", map(float, sample.share(events, others + events)))
        if group.prediction.risk is not None:
            risk = target.risk(group.prediction.risk)
            ratio = sample.interval(observed_expected(risk, target), "log")
            record |= {"predicted": risk.mean(), **with_ends("observed_expected", ratio)}
        yield record


def strip_records(card: Prediction, cohort: MeasuredCohort, threshold: float) -> Iterator[Record]:
    """Yield the alerts of the total alone, those that the signs add, and both together."""
    assert card.danger is not None
    by_total, rows = card.score >= threshold, card.danger | ~np.isnan(card.score)
    rules = {
        "The total alone": by_total,
        "Added by the danger signs": card.danger & ~by_total,
        "Both together": card.danger | by_total,
    }
    for rule, alerts in rules.items():
        scored = Scored.on(replace(card, score=np.where(rows, alerts, np.nan)), cohort)
        found = accuracy_at(scored, 1)
        for metric in ("alerts_per_100", "sensitivity", "ppv"):
            yield {"alerts": rule, "metric": metric, **found[metric]._asdict()}
