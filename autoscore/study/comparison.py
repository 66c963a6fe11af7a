"""Judging a finished card, alone or against others: in a job, or from a notebook."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autoscore.baselines.published import PublishedScore
from autoscore.card.cells import Floats, cell_text, read_numbers
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.names import find_columns
from autoscore.card.risk import Outcome
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.card.tables import as_table
from autoscore.data.columns import Column, Rows
from autoscore.data.dataset import Dataset, aligned, column_in, level_texts, listed, read_dataset
from autoscore.data.norms import age_group
from autoscore.data.outcomes import Binary, Observed, outcome_in, read_outcome
from autoscore.data.vitals import find_vitals
from autoscore.evaluate.concerns import chance_findings
from autoscore.evaluate.evidence import across_outcomes, assess
from autoscore.evaluate.intervals import Sample
from autoscore.evaluate.names import TableName
from autoscore.evaluate.prediction import Prediction, card_prediction
from autoscore.evaluate.results import Results
from autoscore.evaluate.scored import MeasuredCohort, Scored
from autoscore.evaluate.signs import sign_records, signs_present, strip_records
from autoscore.evaluate.stress import stress_findings, stress_table
from autoscore.report.plots.catalogue import draw_figure


def measure(
    predictions: Sequence[Prediction],
    tested: Dataset,
    *,
    card: Scorecard | None,
    cohorts: Mapping[str, Rows] | None = None,
    subgroups: pd.DataFrame | None = None,
    other_outcomes: Sequence[str] = (),
    threshold: float | None = None,
    seed: int = 0,
) -> Results:
    """Measure the predictions of `tested`, as every job does. The first is that of `card`, if there is one.

    `other_outcomes` are columns of its table, and `threshold` replaces the card's. The rest is as in `assess`.
    """
    if card and threshold is None:
        signs_alone = math.inf if card.danger_signs else None
        threshold = card.threshold.total if card.threshold else signs_alone
    results = assess(
        predictions,
        tested.observed,
        cohorts=cohorts,
        patients=tested.patients,
        dates=tested.dates,
        subgroups=subgroups,
        threshold=threshold,
        band_cuts=[band.lowest for band in card.actions[1:]] if card else (),
        seed=seed,
    )
    if other_outcomes:
        outcomes = {
            name: outcome_in(tested.table, Outcome(variable=name), strict=False) for name in other_outcomes
        }
        side_by_side = across_outcomes(predictions, outcomes, patients=tested.patients, seed=seed)
        results = results.adding(tables={TableName.OUTCOMES: side_by_side})
    return replace(results, card=card, title=card.title if card else predictions[0].label, draw=draw_figure)


def check_safety(
    results: Results, prediction: Prediction, tested: Dataset, columns: Sequence[Column]
) -> Results:
    """Add whether the card beats chance, and how it treats the very sick, judged on all of `tested` together.

    `columns` tell whether the patients are children, for whom we know no danger signs.
    """
    if (card := results.card) is None:
        return results
    cohort = MeasuredCohort("test", tested.observed, Sample(len(tested), tested.patients))
    scored = Scored.on(prediction, cohort)
    if chance := tuple(chance_findings(scored, results.metrics)):
        others = (each for each in results.findings if each.kind != "like_chance")
        results = replace(results, findings=(*chance, *others))
    if age_group(columns) == "children":
        message = "Most patients are children, so the stress test, whose patients are adults, is left out."
        return results.adding(findings=[Finding("children", "", message, concern=True)])
    tally = card.tally(tested.table)
    stress = stress_table(card, tally)
    tables: dict[str, pd.DataFrame] = {TableName.STRESS_TEST: stress}
    if signs := signs_present(card, tally, tested.table):
        tables[TableName.DANGER_SIGNS] = pd.DataFrame(sign_records(scored, signs))
    if prediction.danger is not None:
        threshold = card.threshold.total if card.threshold else math.inf
        tables[TableName.STRIP] = pd.DataFrame(strip_records(prediction, cohort, threshold))
    return results.adding(tables=tables, findings=stress_findings(stress))


def subgroup_columns(table: pd.DataFrame, asked: Sequence[str] | None, found: Sequence[str]) -> pd.DataFrame:
    """Return the columns to compare groups by: those `asked` for, or else age and those `found`."""
    if asked is None:
        age = find_vitals(table).get("age")
        asked = [*([age.column] if age else []), *sorted(found, key=lambda name: "sex" not in name.lower())]
    return table.iloc[:, find_columns(table.columns, list(dict.fromkeys(asked)))]


def evaluate_card(
    card: Any,
    X: pd.DataFrame,
    y: Any = None,
    *,
    event: Any = None,
    grades: Sequence[Any] | None = None,
    horizons: Sequence[float] | None = None,
    patients: Any = None,
    dates: Any = None,
    subgroups: str | Sequence[str] | pd.DataFrame = (),
    threshold: float | None = None,
    seed: int = 0,
) -> Results:
    """Measure a card on rows that it was not made from.

    Parameters
    ----------
    card : Scorecard or fitted AutoScore
    X, y, event, grades, horizons, patients, dates, subgroups, threshold, seed
        As for `compare`.

    Returns
    -------
    Results
    """
    return compare(
        {"scorecard": card},
        X,
        y,
        event=event,
        grades=grades,
        horizons=horizons,
        patients=patients,
        dates=dates,
        subgroups=subgroups,
        threshold=threshold,
        seed=seed,
    )


def compare(
    models: Mapping[str, Any],
    X: pd.DataFrame,
    y: Any = None,
    *,
    event: Any = None,
    grades: Sequence[Any] | None = None,
    horizons: Sequence[float] | None = None,
    patients: Any = None,
    dates: Any = None,
    subgroups: str | Sequence[str] | pd.DataFrame = (),
    threshold: float | None = None,
    seed: int = 0,
) -> Results:
    """Measure each model on the same rows, and compare the first with the others.

    Parameters
    ----------
    models : dict
        By name: a card, a published score, a fitted scikit-learn estimator, or a score per row, as values or
        a column's name. Higher must be sicker, so give `-X["esi"]`.
    X : DataFrame
        The rows to judge on. Those whose outcome is unknown are left out.
    y : str or array-like, optional
        The outcome, or the name of its column. By default, the first card's.
    event, grades, horizons : optional
        What counts as the event, the grades from best to worst, or the times to judge survival at, where
        they are not the first card's.
    patients : str or array-like, optional
        Each row's patient, so that intervals allow for repeat visits. By default, the card's patient column,
        or a column that is named like a patient's number and repeats.
    dates : str or array-like, optional
        Each row's date, for alerts per day.
    subgroups : str, list of str or DataFrame, optional
        The columns to compare groups by.
    threshold : float, optional
        The first model alerts at this score or more, or on a danger sign. By default, its card's.
    seed : int, default 0
        Fixes the bootstrap intervals and the permutation tests.

    Returns
    -------
    Results
        With `metrics`, `tables`, `findings`, `verdict` and `plot`.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError('Give the models by name, as in {"ours": card, "NEWS2": published("news2")}.')
    table = as_table(X)
    models = {str(name): getattr(model, "card_", model) for name, model in models.items()}
    cards = [model for model in models.values() if isinstance(model, Scorecard)]
    outcome = _restated(cards[0].outcome if cards else Outcome(), event, grades, horizons)
    if y is None and not outcome.variable:
        raise InputError("Give the outcome as `y`: its values, or the name of its column.")
    dataset = read_dataset(
        table,
        y,
        outcome,
        kind="survival" if np.shape(y)[1:] == (2,) else None,
        strict=False,
        patients=patients,
        usual_patient=[card.origin.settings.get("patient") for card in cards],
        dates=dates,
    )
    observed, known = dataset.observed, dataset.positions
    first = next(iter(models.values()))
    results = measure(
        [_prediction(name, model, table, observed).take(known) for name, model in models.items()],
        dataset,
        card=first if isinstance(first, Scorecard) else None,
        subgroups=_subgroups(table, subgroups).iloc[known],
        threshold=threshold,
        seed=seed,
    )
    notes = results.tables[TableName.MODELS].query("note != ''")[["model", "label", "note"]].to_numpy()
    noted = (Finding("note", name, f"{label}: {note}") for name, label, note in notes)
    return results.adding(findings=(*noted, *dataset.findings))


def _restated(outcome: Outcome, event: Any, grades: Any, horizons: Any) -> Outcome:
    """Return a card's outcome, changed as the user asks."""
    fields = dict(outcome)
    if events := level_texts(event):
        fields["events"] = events
    if grades is not None:
        fields |= {"kind": "ordinal", "grades": level_texts(grades)}
    if horizons is not None:
        fields |= {"kind": "survival", "horizons": listed(horizons)}
    return parse(Outcome, fields)


def _subgroups(table: pd.DataFrame, subgroups: str | Sequence[str] | pd.DataFrame) -> pd.DataFrame:
    if isinstance(subgroups, pd.DataFrame | pd.Series):
        return pd.DataFrame(aligned(table, subgroups, "subgroups"))
    return table.iloc[:, find_columns(table.columns, listed(subgroups), "X")]


def _prediction(name: str, model: Any, table: pd.DataFrame, observed: Observed) -> Prediction:
    if isinstance(model, Scorecard):
        prediction = card_prediction(model, table, name)
        if model.outcome.risk_keys == observed.outcome.risk_keys:
            return prediction
        note = f"{prediction.note} Its risks are for other grades or horizons, so only its totals are judged."
        return replace(prediction, risk=None, note=note.strip())
    if isinstance(model, PublishedScore):
        published = model.prediction(table)
        return replace(published, name=name + published.name.removeprefix(model.name))  # Keeps `_partial`.
    if isinstance(model, Prediction):
        aligned(table, model, name)
        return replace(model, name=name)
    if hasattr(model, "fit"):
        return Prediction(name, name, *_estimator_output(name, model, table, observed))
    column = column_in(table, model, name)
    score = read_numbers(column.astype("Float64") if column.dtype.kind == "b" else column)
    if np.isinf(score).any():
        cell = cell_text(column.iloc[int(np.isinf(score).argmax())])
        raise InputError(
            f"{name!r} holds {cell[:60]!r}, which is not a number. Give a score, higher if sicker."
        )
    return Prediction(name, name, score, kind="column")


def _estimator_output(
    name: str, model: Any, table: pd.DataFrame, observed: Observed
) -> tuple[Floats, Floats | None]:
    """Return a fitted estimator's score and, if it has them, its risks."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"{name!r} is not fitted. Fit it on other rows than these first.") from None
    if hasattr(model, "feature_names_in_"):
        names = list(model.feature_names_in_)
        table = table.iloc[:, find_columns(table.columns, names, "X")].set_axis(names, axis=1)
    if not hasattr(model, "classes_"):
        return np.asarray(model.predict(table), np.float64).ravel(), None
    # The classes are read as the outcome was, so the event is never taken to be whichever comes last.
    plain = Outcome(events=observed.outcome.events) if observed.censored else observed.outcome
    classes, known = read_outcome(np.asarray(model.classes_), plain, strict=False)
    places = classes.strata
    if len(np.unique(places)) < 2 or not known.all():
        raise InputError(
            f"{name!r} was fitted to {listing(model.classes_)}, which are not this outcome's values."
        )
    if not hasattr(model, "predict_proba"):
        if len(places) > 2:
            raise InputError(
                f"{name!r} gives no probabilities for its {len(places)} classes. Give a score instead."
            )
        return np.sign(places[1] - places[0]) * np.asarray(model.decision_function(table), np.float64), None
    count = len(classes.outcome.grades) or 2
    risks = np.asarray(model.predict_proba(table), np.float64) @ np.eye(count)[places]
    score = risks @ np.arange(count)
    if observed.censored:
        return score, None
    return score, risks[:, 1:] if isinstance(observed, Binary) else risks
