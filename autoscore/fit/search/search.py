"""The optimized search from end to end: bin the table, fit the guide, select the items, round their points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from autoscore.card.errors import Finding
from autoscore.card.items import Item
from autoscore.data.dataset import Dataset
from autoscore.data.norms import Norms
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.items import column_totals
from autoscore.fit.search import banding
from autoscore.fit.search.bins import Binned, bin_table, sample_rows, write_item
from autoscore.fit.search.checklist import MOST_TICKS, best_ticks, possible_ticks, write_checklist
from autoscore.fit.search.guide import fit_guide, true_steps
from autoscore.fit.search.objective import Objective, Rules, Trial
from autoscore.fit.search.requests import read_requests
from autoscore.fit.search.selection import Selection, top_points, whole_points
from autoscore.fit.settings import CardSettings, Shape
from autoscore.regression.likelihood import likelihood_of

Items = tuple[Item, ...]

# A band must gain this much log-likelihood, plus this share of the guide's gain.
_BAND_PENALTY, _BAND_SHARE = 0.06, 0.0004
# A turn costs as much as this many bands, and a peak twice that: risk seldom falls at both extremes.
# At the bedside a turn that no known core explains must be clearer still.
_TURN_BANDS, _BEDSIDE_TURN_BANDS = 3, 9
# In a long list some levels stand out by luck, so each beyond the twentieth adds to the penalty for a band.
_LEVEL_PENALTY = 0.06
# An item must gain this share of the guide's gain, or else this much per log of the number of columns.
_ITEM_SHARE, _ITEM_LUCK = 0.01, 1.2
# A tick has no bands or points to choose, so it need gain only this share of what an item must.
_TICK_SHARE = 0.25
_TRIED_FOR_CHECKLIST = 3
_FEWEST_IN_BAND, _LEAST_SHARE_IN_BAND = 5, 0.003
_FEWEST_IN_REQUIRED_BAND = 30
_SHAPES = {"any": banding.ANY, "rising": banding.RISING, "falling": banding.FALLING, "u": banding.VALLEY}
_COSTLY_SHAPE = 0.01
_RULE_FIELDS = itemgetter(*banding.RULE.names or ())


class Found(NamedTuple):
    """The best card's items, those of the next best with other variables, and what was noticed."""

    items: Items
    alternatives: tuple[Items, ...] = ()
    findings: tuple[Finding, ...] = ()


def search_items(dataset: Dataset, settings: CardSettings) -> Found:
    """Find the best card that obeys the settings."""
    search = _Search(dataset, settings)
    best = search.selection().best(search.blank(), settings.size)
    items = search.with_checklist(best) or search.finished(best, search.rules)
    findings = (*search.size_findings(best, items), *search.shape_findings(items))
    return Found(items, search.alternatives(best, items), findings)


def search_each_size(dataset: Dataset, settings: CardSettings) -> list[Items]:
    """Return what `search_items` finds for 1, 2, ... `n_variables` items, stopping where no variable helps.

    Required variables come first, so a card shorter than their list holds only some of them.
    """
    search = _Search(dataset, settings)
    selection = search.selection()
    trials = selection.growing(search.blank(), settings.size)
    swapped = map(selection.swapped, trials)
    return [search.with_checklist(trial) or search.finished(trial, search.rules) for trial in swapped]


class _Search:
    """Everything that is worked out once, however many cards are then asked for."""

    def __init__(self, dataset: Dataset, settings: CardSettings) -> None:
        self.dataset, self.settings = dataset, settings
        columns, observed = settings.candidates(dataset.columns), dataset.observed
        requests = read_requests(columns, settings, dataset)
        rows, weights = sample_rows(dataset, settings.seed)
        self.table = bin_table(columns, requests, rows, settings.seed)
        likelihood = likelihood_of(observed if rows is None else observed.take(rows), weights)
        guide = fit_guide(self.table, likelihood)
        if steps := true_steps(self.table, guide):
            requests = [replace(each, steps=tuple(steps.get(at, ()))) for at, each in enumerate(requests)]
            self.table = bin_table(columns, requests, rows, settings.seed)
            guide = fit_guide(self.table, likelihood)
        self.objective = Objective(self.table, guide, likelihood.weights)

        gain, luck = guide.gain, math.log(len(columns))
        self.band_penalty = _BAND_PENALTY + _BAND_SHARE * gain
        # The best of many useless columns gains a little by luck. A weak guide has already shrunk that away.
        strength = _ITEM_SHARE * max(gain, float(guide.curvature.sum()) / 5)
        self.item_penalty = max(0.03 * luck**2, min(_ITEM_LUCK * luck, strength), 1e-6)
        self.rules = np.array([_RULE_FIELDS(self._rule(at)) for at in range(len(columns))], banding.RULE)
        self.required = frozenset(at for at, request in enumerate(requests) if request.required)

    def _rule(self, column: int) -> dict[str, Any]:
        """Return the fields of `banding.RULE`."""
        binned, n_rows = self.table.columns[column], self.table.codes.shape[1]
        request = binned.request
        given = request.n_bands is not None
        fewest = max(_FEWEST_IN_BAND * self.dataset.design_effect, _LEAST_SHARE_IN_BAND * n_rows)
        if request.required:
            # It must score even without evidence, so it must not do so on a handful of patients.
            fewest = max(fewest, min(_FEWEST_IN_REQUIRED_BAND, n_rows / 10))
        band_penalty = self.band_penalty + _LEVEL_PENALTY * max(len(binned.levels) - 20, 0)
        max_bands = binned.size if given else self.settings.band_limit
        # A box that is ticked or left blank has no gaps.
        gaps_bounded = request.norms and request.missing is None and binned.size > 1
        return _core_fields(binned, max_bands) | {
            "start": self.table.starts[column],
            "size": binned.size,
            "shape": _shape(binned, request.shape),
            "max_bands": max_bands,
            "cap": self.settings.point_limit,
            "least_cap": request.least_top,
            "gap_points": -1 if request.missing is None else request.missing,
            "typical": binned.typical if gaps_bounded else -1,
            "band_penalty": 1e-6 if given else band_penalty,
            "turn_penalty": (_BEDSIDE_TURN_BANDS if request.norms else _TURN_BANDS) * self.band_penalty,
            "fewest_patients": 1 if given or binned.levels else fewest,
            "has_gaps": binned.has_gaps,
            "fixed": request.points is not None,
            "must_score": request.required,
        }

    def blank(self) -> Trial:
        """Return the card of no items, which already holds any given points."""
        effects, points = np.zeros((2, self.table.starts[-1]))
        for at in self.required:
            if given := self.table.columns[at].request.points:
                points[self.table.span(at)][:-1] = given
        return Trial(
            (), effects, points, gains=np.zeros(len(self.rules)), penalties=np.zeros(len(self.rules))
        )

    def selection(self, rules: Rules | None = None, barred: frozenset[int] = frozenset()) -> Selection:
        rules = self.rules if rules is None else rules
        return Selection(self.objective, rules, self.required, self.item_penalty, barred)

    def finished(self, trial: Trial, rules: Rules) -> Items:
        """Give a trial whole points. An item that earns none is dropped, unless required or the last."""
        card = whole_points(self.objective, trial, rules, self.settings.max_score)
        if not self._scoring(card, rules):
            rules = rules.copy()
            rules["must_score"][card.items[0]] = rules["least_cap"][card.items[0]] = True
            card = whole_points(self.objective, trial, rules, self.settings.max_score)
        kept = self._scoring(card, rules)
        if self.settings.variables:
            kept.sort()  # The columns are in the order asked for.
        return self._written(card, kept)

    def with_checklist(self, plain: Trial) -> Items:
        """Return the card with a checklist in place of a weak item, if one is asked for and does clearly better."""
        settings, objective = self.settings, self.objective
        if not settings.checklist or len(plain.items) < 2:
            return ()
        most = min(MOST_TICKS, settings.point_limit, (settings.max_bands or MOST_TICKS + 1) - 1)
        if settings.max_score:
            most = min(most, (settings.max_score - self.rules["least_cap"].sum()) // 2)
        ticks, penalty = possible_ticks(self.table), _TICK_SHARE * self.item_penalty
        best = whole_points(objective, plain, self.rules, settings.max_score).gain - self.item_penalty
        items: Items = ()
        optional = [at for at in plain.items if at not in self.required]
        for leaving in sorted(optional, key=plain.worth)[: _TRIED_FOR_CHECKLIST * bool(ticks)]:
            base = self.selection().without(plain, leaving)
            trial, rules = best_ticks(objective, base, self.rules, ticks, most, penalty)
            ticked = trial.items[len(base.items) :]
            card = whole_points(objective, trial, rules, settings.max_score)
            if len(ticked) > 1 and card.gain - penalty * len(ticked) > best:
                best = card.gain - penalty * len(ticked)
                kept = [at for at in self._scoring(card, rules) if at not in ticked]
                items = (
                    *self._written(card, kept),
                    write_checklist(self.table, card.points, ticked, self.dataset.patients),
                )
        return items

    def _written(self, card: Trial, columns: Sequence[int]) -> Items:
        table, max_bands = self.table, self.settings.band_limit
        return tuple(write_item(table.columns[at], card.points[table.span(at)], max_bands) for at in columns)

    def _scoring(self, card: Trial, rules: Rules) -> list[int]:
        return [at for at in card.items if rules["must_score"][at] or top_points(self.objective, card, at)]

    def alternatives(self, best: Trial, items: Items) -> tuple[Items, ...]:
        """Bar one variable of a card at a time, for the ward that lacks it, and keep the best of those cards."""
        cards = {frozenset(item.variable for item in items): items}
        waiting: list[tuple[Trial, frozenset[int]]] = []
        trial, barred = best, frozenset[int]()
        for _ in range(4 * self.settings.alternatives):
            for leaving in sorted(set(trial.items) - self.required):
                selection = self.selection(barred=barred | {leaving})
                other = selection.best(selection.without(trial, leaving), self.settings.size)
                if other.items:
                    waiting.append((other, selection.barred))
            if not waiting:
                break
            waiting.sort(key=lambda entry: entry[0].gain)
            trial, barred = waiting.pop()
            items = self.finished(trial, self.rules)
            cards.setdefault(frozenset(item.variable for item in items), items)
            if len(cards) > self.settings.alternatives:
                break
        return tuple(cards.values())[1:]

    def size_findings(self, best: Trial, items: Items) -> Iterator[Finding]:
        if not self.required and best.gain < 1 + self.item_penalty * (1 + len(best.items)):
            message = "No variable predicts the outcome clearly better than chance, so the card may be noise."
            yield Finding("no_signal", "", message, concern=True)
        elif len(items) < min(self.settings.size, len(self.rules)):
            message = (
                f"The card has {len(items)} of the {self.settings.size} variables allowed, "
                "as no other adds enough to earn a point within the limits."
            )
            yield Finding("fewer_variables", "", message)

    def shape_findings(self, items: Items) -> Iterator[Finding]:
        """Search again without each given shape in turn, to say what it cost."""
        for at, binned in enumerate(self.table.columns):
            name, shape = binned.column.name, binned.request.shape
            if shape in (None, "any") or binned.request.points:
                continue
            rules = self.rules.copy()
            rules["shape"][at] = _shape(binned, None)
            free = self.finished(self.selection(rules).best(self.blank(), self.settings.size), rules)
            scores = _scores(items, name)
            if not (scores or _scores(free, name)):
                continue
            held, freed = self._discrimination(items), self._discrimination(free)
            silenced = "" if scores else "leaves it no points, and "
            message = (
                f"Holding {name!r} to a {'U' if shape == 'u' else shape} shape {silenced}"
                f"costs {max(freed - held, 0):.3f} of discrimination on the development rows: "
                f"{held:.3f}, against {freed:.3f} without it."
            )
            yield Finding("shape_cost", name, message, concern=not scores or freed - held >= _COSTLY_SHAPE)

    def _discrimination(self, items: Items) -> float:
        dataset = self.dataset
        return discrimination(dataset.observed, column_totals(items, dataset.columns), dataset.weights)


def _scores(items: Sequence[Item], variable: str) -> bool:
    return any(item.variable == variable and item.max_points for item in items)


def _core_fields(binned: Binned, max_bands: int) -> dict[str, Any]:
    """Find the bins of the core and of the danger signs. A clinician's own points or shape overrule them."""
    request, norms = binned.request, binned.request.norms or Norms()
    core, low, high = -1, 0, binned.size
    if norms.core and request.points is None and request.shape in (None, norms.shape):
        core = binned.bin_of(sum(norms.core) / 2)
        if norms.scoring_high is not None:
            high = max(binned.bin_of(norms.scoring_high), core + 1)
        if norms.danger_low is not None and (max_bands > 2 or high == binned.size):
            low = min(binned.bin_of(norms.danger_low) + 1, core)
    return {"core": core, "low_danger": low, "high_danger": high}


def _shape(binned: Binned, shape: Shape | None) -> int:
    shape = shape or (binned.request.norms or Norms()).shape
    if binned.levels and shape in (None, "any"):
        return banding.UNORDERED
    return _SHAPES[shape] if shape else banding.ONE_TURN
