"""The methods in words, from the facts of what was run. The report's paragraphs and its checklist share them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from autoscore import __version__
from autoscore.card.errors import FindingKind
from autoscore.card.expressions import CountItem
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.data.dataset import Dataset
from autoscore.data.norms import age_group
from autoscore.data.outcomes import Observed
from autoscore.evaluate.intervals import RESAMPLES
from autoscore.evaluate.names import (
    COMPLETE,
    SWITCHES,
    TableName,
    cohort_phrase,
    counted,
    date_precision,
    in_words,
    whole_cohorts,
)
from autoscore.evaluate.results import Results, Topic
from autoscore.fit.settings import CardSettings

_MEASURES = {
    "binary": "Discrimination was measured by AUROC and average precision.",
    "ordinal": "Discrimination was measured by the mean AUROC over the splits of the grades and by the "
    "generalised c-index.",
    "survival": "Discrimination was measured by Harrell's C and by time-dependent AUC, weighted for censoring.",
}
_RULES = {
    "learned": "points learned from such gaps",
    "typical": "the points of the median or commonest band",
    "given": "points set by the authors",
}
_MODELS = {
    "binary": "logistic regression",
    "ordinal": "proportional-odds regression",
    "survival": "Cox regression with Efron's handling of ties",
}
_RANKINGS = {
    "forest": "the impurity importance of a random forest",
    "permutation": "the permutation importance of a random forest",
    "auroc": "their discrimination one at a time",
}
_PARAGRAPHS = (
    (
        *(Topic.OBJECTIVE, Topic.POPULATION, Topic.OUTCOME, Topic.DATES, Topic.PREPARATION),
        *(Topic.CANDIDATES, Topic.SPLIT, Topic.CLUSTERS, Topic.COUNTS, Topic.SAMPLE_SIZE),
    ),
    (Topic.METHOD, Topic.RULES, Topic.IMBALANCE, Topic.ITEMS, Topic.GAPS, Topic.THRESHOLD, Topic.UPDATING),
    (Topic.MEASURES, Topic.FAIRNESS, Topic.SOFTWARE),
)


def build_methods(
    results: Results,
    settings: CardSettings,
    dataset: Dataset,
    development: Dataset,
    split: str,
    *,
    ignored: Sequence[str],
    weight: str | None,
    n_folds: int,
) -> dict[Topic, str]:
    """Return what only a build knows. `dataset` has all its rows, and `split` says how they were divided."""
    card, tables, left_out = results.card, results.tables, len(development.check.left_out)
    assert card
    candidates = [
        each.label or each.name for each in development.columns if each.name not in settings.exclude
    ]
    preparation = (
        f"An automatic check of the development rows left out {counted(left_out, 'column')}, "
        "and treated impossible or unreadable values as not recorded."
    )
    if excluded := [*ignored, *settings.exclude]:
        preparation += f" The authors excluded {in_words(excluded)}."
    method = _method(settings, card)
    if TableName.PARSIMONY in tables:
        method += (
            f" Cards of other sizes were compared by {n_folds}-fold cross-validation "
            "within the development rows, with every choice repeated in each fold."
        )
    if TableName.OPTIMISM in tables and (resamples := tables[TableName.OPTIMISM]["resamples"].max()):
        method += (
            f" The whole derivation was repeated in {resamples} bootstrap resamples "
            "of the development rows, to estimate optimism and instability."
        )
    updating = "The card was not changed after testing."
    if card.origin.parent:
        updating = (
            "The card was edited by hand after it was derived, and what was left free was refitted. "
            "The test rows had already been used to test the card before these edits."
        )
    listed = f": {in_words(candidates)}" if len(candidates) <= 30 else "; the data check lists them"
    weighted = f"Fitting was weighted by {weight}; the measures are unweighted. " if weight else ""
    return {
        Topic.OBJECTIVE: "We developed a point score, and tested it on rows that took no part in its development.",
        Topic.PREPARATION: preparation,
        Topic.CANDIDATES: f"We considered {counted(len(candidates), 'candidate predictor')}{listed}.",
        Topic.SPLIT: split,
        Topic.COUNTS: f"Development used {len(development):,} rows with {development.observed.event.sum():,} events.",
        Topic.METHOD: method,
        Topic.RULES: " ".join(_bedside_rules(results, settings, development)),
        Topic.IMBALANCE: f"{weighted}The points and risks were fitted without rebalancing the outcome.",
        Topic.UPDATING: updating,
        Topic.DIFFERENCES: "The card's variables are compared between development and test rows under Data.",
        **_rows(dataset, "folds kept each patient whole"),
    }


def _bedside_rules(results: Results, settings: CardSettings, development: Dataset) -> Iterator[str]:
    if not settings.bedside_rules:
        yield "The bedside rules were switched off, so the card was not made to agree with clinical knowledge."
    elif settings.method == "classic":
        yield "The classic method's bands and points are not bound by the bedside rules."
    elif age_group(development.columns) == "children":
        yield (
            "As most patients were children, adult normal ranges and danger signs were not applied. Only the shape "
            "of a known measurement's points was constrained, and a gap scored at least as the typical patient."
        )
    else:
        yield (
            "The search obeyed bedside rules. For the measurements that it knew, points could not fall from a "
            "normal range towards a danger sign (high systolic pressure excepted), the normal range was not "
            "split, and no band was narrower than can be measured. A gap scored at least as the typical patient."
        )
    if settings.bedside_rules and results.card and not results.card.signs:
        yield "The card has no danger signs."
    yield from (each.message for each in results.findings if each.kind in ("common_sign", "bedside_breach"))
    if len(tradeoffs := results.tables.get(TableName.TRADEOFFS, pd.DataFrame())):
        settings_tried = in_words([SWITCHES[name].lower() for name in tradeoffs["setting"]])
        yield f"The derivation was cross-validated with and without {settings_tried}, on the same folds."


def validation_methods(source: str, dataset: Dataset) -> dict[Topic, str]:
    """Return what only a validation knows. `source` names its table, and any period."""
    return {
        Topic.OBJECTIVE: "We tested an existing point score, unchanged.",
        Topic.PREPARATION: "Impossible or unreadable values were counted, and treated as not recorded.",
        Topic.SPLIT: f"Every row with a known outcome in {source} was used for testing.",
        **_rows(dataset, "intervals allow for repeated visits"),
    }


def recalibration_methods(
    parent: Scorecard, card: Scorecard, *, refitted: str, source: str, split: str, fitted: Observed
) -> dict[Topic, str]:
    """Return what a recalibration adds to a validation. `refitted` says which part of the card it changed."""
    return {
        Topic.OBJECTIVE: "We updated an existing point score, and tested it on rows that took no part in that.",
        Topic.SPLIT: split,
        Topic.COUNTS: f"The update used {len(fitted):,} rows of {source}, with {fitted.event.sum():,} events.",
        Topic.UPDATING: f"Card {card.version} was made from card {parent.version} by refitting {refitted}.",
    }


def _rows(dataset: Dataset, repeats: str) -> dict[Topic, str]:
    """Say whom the rows came from, and when. `repeats` is what was done about a patient's several visits."""
    methods, patients, dates = {}, dataset.patients, dataset.dates
    if patients is not None:
        methods[Topic.CLUSTERS] = f"The rows came from {len(np.unique(patients)):,} patients, and {repeats}."
    if dates is not None and len(days := dates[~np.isnat(dates)].astype("M8[D]")):
        first, last = (end.astype(f"M8[{date_precision(days)}]") for end in (days.min(), days.max()))
        methods[Topic.DATES] = f"The rows date from {first}" + (f" to {last}." if last > first else ".")
    return methods


def _method(settings: CardSettings, card: Scorecard) -> str:
    model = _MODELS[card.outcome.kind]
    fixed = f" The authors required or fixed {in_words(settings.required)}." if settings.required else ""
    shrunk = ", with its slope shrunk to allow for the search" if settings.searched_terms(card.items) else ""
    table = (
        f" The risk for each total came from {model} on the development rows{shrunk}. "
        "It was allowed to bend, still rising, if a straight line in the total clearly misfitted, and was then frozen."
    )
    if settings.method == "classic":
        percentiles = in_words([f"{100 * share:g}" for share in settings.quantiles])
        banding = "k-means" if settings.binning == "kmeans" else f"percentiles {percentiles}"
        banding += " where no cut-offs were given" if settings.cuts else ""
        chosen = f"variables were ranked by {_RANKINGS[settings.ranking]}, up to {settings.size} were kept, "
        ranked = "" if settings.variables else chosen
        return (
            f"Following AutoScore (Xie et al., JMIR Med Inform 2020), {ranked}measurements were banded by "
            f"{banding}, and the coefficients of {model} on the bands were scaled and rounded to points."
            f"{fixed}{table}"
        )
    total = f" and a total of at most {settings.max_score}" if settings.max_score else ""
    if settings.checklist:
        kept = "" if any(isinstance(item, CountItem) for item in card.items) else ", but none was kept"
        fixed += f" One item could be a checklist of up to eight ticks, a point each{kept}."
    return (
        f"Variables, cut-offs and whole points were chosen together, by a search under {model} that was guided "
        f"by a model of all the candidates. It allowed {counted(settings.size, 'variable')}, with up to "
        f"{settings.band_limit} bands and {settings.point_limit} points each{total}.{fixed}{table}"
    )


def paragraphs(methods: Mapping[Topic, str]) -> list[str]:
    """Set the methods out as a paper would."""
    return [" ".join(methods[topic] for topic in topics if methods.get(topic)) for topics in _PARAGRAPHS]


def all_methods(results: Results) -> dict[Topic, str]:
    """Return the job's own methods, completed by what follows from its results."""
    tables, own = results.tables, results.methods
    derived = {
        Topic.OUTCOME: _outcome(results.outcome),
        Topic.MEASURES: _measures(results),
        Topic.PERFORMANCE: results.verdict[0],
        Topic.SOFTWARE: f"We used autoscore {__version__}.",
        Topic.UPDATING: "The card was not changed.",
    }
    if results.card:
        derived |= _of_card(results.card)
    if TableName.CHARACTERISTICS in tables:
        derived[Topic.CHARACTERISTICS] = "See Table 1, under Data."
    if TableName.SUBGROUPS in tables:
        groups = in_words(list(tables[TableName.SUBGROUPS]["variable"].unique()))
        derived[Topic.FAIRNESS] = f"Performance was compared between groups by {groups}."
    if len(tables.get(TableName.SAMPLE_SIZE, ())):
        needed, rows = tables[TableName.SAMPLE_SIZE][["rows_needed", "n"]].max()
        derived[Topic.SAMPLE_SIZE] = (
            f"Riley's criteria ask for {needed:,} development rows, and there were {rows:,}."
        )
    return derived | own | {Topic.COUNTS: _counts(results)}


def _counts(results: Results) -> str:
    measures = results.tables[TableName.MEASURES]
    cohorts = measures[measures["cohort"].isin(whole_cohorts(measures))].drop_duplicates("cohort")
    tested = [
        f"{row['n']:,} rows with {counted(row['events'], 'event')}"
        + (f" ({cohort_phrase(row['cohort'])})" if len(cohorts) > 1 else "")
        for row in cohorts.to_dict("records")
    ]
    unknown = [each.message for each in results.findings if each.kind == FindingKind.UNKNOWN_OUTCOME]
    developed = results.methods.get(Topic.COUNTS, "")
    return " ".join(filter(None, [*unknown, developed, f"Testing used {in_words(tested)}."]))


def _outcome(outcome: Outcome) -> str:
    if outcome.kind == "ordinal":
        return f"The outcome was {outcome.title}, graded from best to worst as {in_words(outcome.grades)}."
    events = f" (recorded as {' or '.join(outcome.events)})" if outcome.events else ""
    if outcome.kind == "binary":
        return f"The outcome was {outcome.title}{events}."
    horizons = f"{in_words(outcome.risk_keys)} {outcome.time_unit}".strip()
    return f"The outcome was the time ({outcome.follow_up}) to {outcome.title}{events}, with risks at {horizons}."


def _measures(results: Results) -> str:
    tables = results.tables
    sentences = [_MEASURES[results.outcome.kind]]
    if TableName.CALIBRATION in tables:
        sentences.append(
            "Calibration was judged by its curve, slope and intercept, observed/expected and the Brier score."
        )
    if results.card and results.card.signs:
        sentences.append(
            "A danger sign counted as an alert in sensitivity, predictive values, workload and fairness; "
            "discrimination, calibration and the curves are those of the total alone."
        )
    if TableName.STRESS_TEST in tables:
        sentences.append(
            "Invented patients, each very sick in one way or well, were scored as a stress test."
        )
    if TableName.DECISION in tables:
        sentences.append("Decision curves gave the net benefit.")
    return " ".join([*sentences, *_comparisons(results), _intervals(results)])


def _comparisons(results: Results) -> Iterator[str]:
    rivals = results.tables[TableName.MODELS][1:]
    if rivals.empty:
        return
    tests = "DeLong's test and a permutation test" if results.outcome.kind == "binary" else "a paired z test"
    yield (
        f"The score was compared on the same rows with {in_words(list(rivals['label']))}, by {tests}, "
        "without adjustment for multiple comparisons."
    )
    if (rivals["kind"] == "model").any():
        yield "The statistical models among them were fitted on the development rows alone."
    if (rivals["kind"] == "published").any():
        yield "In published point scores, an input that was missing scored no points."
    if results.metrics["cohort"].str.contains(COMPLETE).any():
        yield "Where a rival lacked inputs, the comparison was repeated on complete cases."


def _intervals(results: Results) -> str:
    repeats, bootstrap = Topic.CLUSTERS in results.methods, f"{RESAMPLES:,} bootstrap resamples"
    areas = ""
    if results.outcome.kind == "binary":
        areas = f"DeLong's method for AUROC, {bootstrap} for average precision, "
    sentence = (
        f"The 95% intervals came from {areas}Wilson's method for shares and influence functions for the rest."
    )
    if repeats:
        resampled = ", and AUROC too was bootstrapped" if areas else ""
        sentence += f" Where patients repeated, they were the unit of each interval and test{resampled}."
    return sentence


def _of_card(card: Scorecard) -> dict[Topic, str]:
    ruled = {
        rule: [i.title for i in card.items if i.missing is not None and i.missing_rule == rule]
        for rule in _RULES
    }
    gaps = [f"{_RULES[rule]} for {in_words(titles)}" for rule, titles in ruled.items() if titles]
    if any(item.missing is None for item in card.items):
        gaps.append("no total for any other item")
    risk = ", and its risk" if card.risk_table else ""
    output = f"The output is a total from {card.min_total} to {card.max_total}{risk}."
    if card.threshold:
        rule = card.threshold.rule and f" ({card.threshold.rule})"
        output += f" An alert is raised at a total of {card.threshold.total} or more{rule}."
    if card.signs:
        signs = "; ".join(sign.words for sign in card.signs)
        output += f" Any one danger sign raises an alert, whatever the total: {signs}."
    population = f"The score is meant for: {card.population}." if card.population else ""
    if card.scope:
        population = f"{population} It gives a total only for: {card.scope.words}.".strip()
    return {
        Topic.POPULATION: population,
        Topic.ITEMS: f"The card's items are {in_words([item.heading for item in card.items])}.",
        Topic.BANDING: "Measurements were cut into bands, and levels grouped, as the card shows.",
        Topic.GAPS: f"A value that was not recorded got {'; and '.join(gaps)}.",
        Topic.CALCULATION: f"The card, version {card.version}, is the whole model: "
        "add its points and look up the total.",
        Topic.THRESHOLD: output,
        Topic.REFUSALS: "Each item has a printed rule for gaps. An impossible or unreadable value gives no total.",
    }
