"""How one table's patients differ from a card's development data, and which of its values the card refuses."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding, listing
from autoscore.card.items import LevelItem
from autoscore.card.origin import Development, ItemSummary
from autoscore.card.scorecard import Scorecard
from autoscore.data.outcomes import Observed, Survival
from autoscore.drift.alerts import Reading, from_to, mean_from_to, share_text
from autoscore.drift.variables import Variable
from autoscore.evaluate.concerns import TOLERATED
from autoscore.evaluate.periods import FEWEST_DESCRIBED

# A column of which this share cannot be read is wrong as a whole.
SPOILT = 0.2
# The customary line for a standardised difference. It must also be three standard errors.
_NOTABLE = 0.1

Line = dict[str, Any]


def population_table(card: Scorecard, variables: Sequence[Variable], observed: Observed) -> pd.DataFrame:
    """Set each mean and share beside the development data's, if the card has them, with their difference.

    `difference` is standardised; for shares it is Cohen's h. Bands are shares of the recorded values.
    """
    development, everyone = card.development, np.ones(len(observed), bool)
    lines = list(_outcome_lines(development, observed))
    n_outcomes = len(lines)
    for at, variable in enumerate(variables):
        before = development.items[at] if development else None
        lines += _item_lines(variable, variable.summary(everyone), before)
    table = pd.DataFrame(lines)
    size, ratio = table["difference"].abs(), table["here"] / table["development"]
    # A rare outcome can double without reaching the customary line.
    large = (size >= _NOTABLE) | ((table.index < n_outcomes) & ~ratio.between(*TOLERATED))
    return table.assign(notable=large & (size >= 3 * table["error"])).drop(columns="error")


def _outcome_lines(development: Development | None, observed: Observed) -> Iterator[Line]:
    outcome = observed.outcome
    # Events in all of follow-up depend on its length, which the card does not store.
    if not isinstance(observed, Survival):
        names = {"variable": outcome.variable, "label": outcome.title}
        before = (development.events, development.patients) if development else None
        measure = outcome.risk_headings[-1] if outcome.grades else "event rate"
        yield names | _share(measure, (int(observed.event.sum()), len(observed)), before)


def _item_lines(variable: Variable, now: ItemSummary, before: ItemSummary | None) -> Iterator[Line]:
    item = variable.item
    names, recorded = {"variable": item.variable, "label": item.heading}, sum(now.patients[:-1])
    if now.mean is not None:
        line = {
            "measure": "mean",
            "development": np.nan,
            "here": now.mean,
            "difference": np.nan,
            "error": np.nan,
        }
        if before and before.mean is not None and (spread := np.hypot(now.sd or 0, before.sd or 0) / 2**0.5):
            line["development"], line["difference"] = before.mean, (now.mean - before.mean) / spread
            line["error"] = np.sqrt(1 / recorded + 1 / max(sum(before.patients[:-1]), 1))
        yield names | line
    for at, band in enumerate(item.bands):
        then = (before.patients[at], sum(before.patients[:-1])) if before else None
        yield names | _share(band.text, (now.patients[at], recorded), then)
    gaps = (before.patients[-1], sum(before.patients)) if before else None
    measure = "not recorded, or refused" if variable.refused.any() else "not recorded"
    yield names | _share(measure, (now.patients[-1], sum(now.patients)), gaps)


def _share(measure: str, now: tuple[int, int], before: tuple[int, int] | None) -> Line:
    here, then = (pair[0] / pair[1] if pair and pair[1] else np.nan for pair in (now, before))
    error = np.sqrt(1 / max(now[1], 1) + 1 / max(before[1], 1)) if before else np.nan
    difference = 2 * (np.arcsin(np.sqrt(here)) - np.arcsin(np.sqrt(then)))
    return {"measure": measure, "development": then, "here": here, "difference": difference, "error": error}


def population_findings(table: pd.DataFrame) -> Iterator[Finding]:
    """Name each variable that differs, by its mean or else by the share that differs most."""
    notable = table[table["notable"]]
    # Of a flag's two bands, the one that grew is named.
    size = notable["difference"].abs() + 1e-9 * notable["difference"] + 1e9 * (notable["measure"] == "mean")
    changes = []
    for line in notable.loc[size.groupby(notable["variable"], sort=False).idxmax()].to_dict("records"):
        reading, measure = Reading(line["here"], line["development"], line["difference"]), line["measure"]
        change = mean_from_to(reading) if measure == "mean" else from_to(reading)
        changes.append(f"{line['label']} ({measure}) {change}")
        if measure == "mean" and _looks_rescaled(reading):
            message = (
                f"The mean of {line['variable']!r} {change}, which suggests another unit or coding. If so, its "
                "points are wrong: convert it, or give --unit, and run this again."
            )
            yield Finding("rescaled", line["variable"], message, concern=True)
    if changes:
        message = f"These patients differ from the development data: {'; '.join(changes)}."
        yield Finding("population", "", message, concern=True)


def _looks_rescaled(mean: Reading) -> bool:
    """Say whether a mean moved further than other patients would take it. `size` is in standard deviations."""
    low, high = sorted((mean.observed, mean.expected))
    return abs(mean.size) > 4 or (abs(mean.size) > 0.5 and 0 < 5 * low < high)


def refusal_findings(variables: Sequence[Variable]) -> Iterator[Finding]:
    """Count each column's refused values. One in another unit, or mostly refused, is a concern."""
    for variable in variables:
        item, name, other = variable.item, variable.name, variable.other_unit
        recorded = max(int((variable.as_recorded != item.n_bands).sum()), 1)
        refused = int(variable.refused.sum())
        if other:
            count = int(other.rows.sum())
            fate = "They were refused" if variable.refused[other.rows].all() else "They were scored wrongly"
            way_out = (
                f"Give --unit {name}={other.unit.lstrip('°')}" if count > 0.95 * recorded else "Convert them"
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
            yield Finding("not_recorded", name, f"{name!r} is not recorded for any patient.", True)


def _why_refused(variable: Variable) -> str:
    item = variable.item
    if not isinstance(item, LevelItem):
        return f"the card takes {item.accepted_text or 'plain numbers'}. If the unit differs, give --unit"
    counts = np.bincount(np.asarray(variable.codes)[variable.refused])
    common = [variable.levels[code] for code in np.argsort(-counts)[:5] if counts[code] >= FEWEST_DESCRIBED]
    return f"the card knows {listing(item.levels)}" + (f", but not {listing(common)}" if common else "")


def unreadable_share(variable: Variable) -> float:
    """Return the share of a column's recorded values that are refused or in another unit."""
    wrong = variable.refused | (variable.other_unit.rows if variable.other_unit else False)
    return float(wrong.sum() / max((variable.as_recorded != variable.item.n_bands).sum(), 1))
