"""What a build ran, in the words of a methods section."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column
from autoscore.evaluate.names import counted, in_words
from autoscore.fit.settings import Recipe
from autoscore.study.preparation import Prepared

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


def build_statements(
    prepared: Prepared, card: Scorecard, tables: Mapping[str, pd.DataFrame], eligible: Sequence[Column]
) -> dict[str, str]:
    """Return the statements that only a build can make; the report derives the rest from the results."""
    study, development = prepared.study, prepared.development
    left_out = prepared.check.left_out
    labels = [
        column.label or column.name for column in prepared.columns if column.name not in study.card.exclude
    ]
    weighted = (
        f"Fitting was weighted by {study.weight}; the measures are unweighted. " if study.weight else ""
    )
    excluded = [*study.ignore, *study.card.exclude]
    barred = [column.label or column.name for column in prepared.columns if column not in eligible]
    kept_off = [f"We barred {in_words(barred)} from the card, for scoring mainly by having been measured."]
    statements = {
        "objective": "We developed a point score, and tested it on rows that took no part in its development.",
        "preparation": (
            f"An automatic check of the development rows left out {counted(len(left_out), 'column')}, "
            "and treated impossible or unreadable values as not recorded."
            + (f" The authors excluded {in_words(excluded)}." if excluded else "")
        ),
        "candidates": f"We considered {counted(len(labels), 'candidate predictor')}"
        + (f": {in_words(labels)}." if len(labels) <= 30 else "; the data check lists them."),
        "split": prepared.split.description,
        "counts": f"Development used {len(development):,} rows with {development.event.sum():,} events.",
        "method": " ".join([_method(study.card, card), *kept_off * bool(barred), *_checks(prepared, tables)]),
        "imbalance": f"{weighted}The points and risks were fitted without rebalancing the outcome.",
        "updating": "The card was edited by hand after it was derived, and what was left free was refitted. "
        "The test rows had already been used to test the card before these edits."
        if card.origin.parent
        else "The card was not changed after testing.",
        "differences": "The card's variables are compared between development and test rows under Data.",
    }
    if prepared.patients is not None:
        count = len(np.unique(prepared.patients))
        statements["clusters"] = f"The rows came from {count:,} patients, and folds kept each patient whole."
    if prepared.dates is not None:
        days = pd.Series(prepared.dates).dropna()
        statements["dates"] = f"The rows date from {days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}."
    return statements


def _method(recipe: Recipe, card: Scorecard) -> str:
    model = _MODELS[card.outcome.kind]
    fixed = f" The authors required or fixed {in_words(recipe.required)}." if recipe.required else ""
    shrunk = ", with its slope shrunk to allow for the search" if recipe.searched_terms(card.items) else ""
    table = (
        f" The risk for each total came from {model} on the development rows{shrunk}, and was then frozen."
    )
    if recipe.method == "classic":
        percentiles = in_words([f"{100 * share:g}" for share in recipe.quantiles])
        banding = "k-means" if recipe.binning == "kmeans" else f"percentiles {percentiles}"
        banding += " where no cut-offs were given" if recipe.cuts else ""
        chosen = f"variables were ranked by {_RANKINGS[recipe.ranking]}, up to {recipe.size} were kept, "
        ranked = "" if recipe.variables else chosen
        return (
            f"Following AutoScore (Xie et al., JMIR Med Inform 2020), {ranked}measurements were banded by "
            f"{banding}, and the coefficients of {model} on the bands were scaled and rounded to points."
            f"{fixed}{table}"
        )
    limits = recipe.constraints
    total = f" and a total of at most {limits.max_score}" if limits.max_score else ""
    return (
        f"Variables, cut-offs and whole points were chosen together, by a search under {model} that was guided "
        f"by a model of all the candidates. It allowed {counted(limits.n_variables, 'variable')}, with up to "
        f"{limits.max_bands} bands and {limits.max_points} points each{total}.{fixed}{table}"
    )


def _checks(prepared: Prepared, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    checks = []
    if "parsimony" in tables:
        checks.append(
            f"Cards of other sizes were compared by {prepared.study.split.n_folds}-fold cross-validation "
            "within the development rows, with every choice repeated in each fold."
        )
    if "optimism" in tables:
        checks.append(
            f"The whole derivation was repeated in {tables['optimism']['resamples'].max()} bootstrap resamples "
            "of the development rows, to estimate optimism and instability."
        )
    return checks
