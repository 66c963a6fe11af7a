"""Judging a finished card, alone or against others, in a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from autoscore.baselines.published import PublishedScore
from autoscore.card.cells import Floats, cell_text, read_numbers
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.names import find_columns
from autoscore.card.risk import Outcome
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import as_table
from autoscore.data.columns import Rows
from autoscore.data.dataset import check_row_order
from autoscore.data.dates import read_dates
from autoscore.data.outcomes import Binary, Observed, Survival, outcome_in, read_outcome
from autoscore.data.vitals import find_vitals
from autoscore.evaluate.evidence import across_outcomes, assess
from autoscore.evaluate.names import TableName
from autoscore.evaluate.prediction import Prediction, card_prediction
from autoscore.evaluate.results import Results
from autoscore.fit.inputs import level_texts, listed, unknown_outcomes
from autoscore.report.plots.catalogue import draw_figure


class Options(TypedDict, total=False):
    """What `compare` and `evaluate_card` may be told."""

    event: Any
    grades: Sequence[Any]
    horizons: Sequence[float]
    patients: Any
    dates: Any
    subgroups: str | Sequence[str] | pd.DataFrame
    threshold: float
    seed: int


def measure(
    predictions: Sequence[Prediction],
    table: pd.DataFrame,
    observed: Observed,
    *,
    card: Scorecard | None,
    cohorts: Mapping[str, Rows] | None = None,
    patients: ArrayLike | None = None,
    dates: ArrayLike | None = None,
    subgroups: pd.DataFrame | None = None,
    other_outcomes: Sequence[str] = (),
    threshold: float | None = None,
    seed: int = 0,
) -> Results:
    """Measure the predictions of `table`, as every job does. The first is that of `card`, if there is one.

    `other_outcomes` are columns of `table`, and `threshold` replaces the card's. The rest is as in `assess`.
    """
    results = assess(
        predictions,
        observed,
        cohorts=cohorts,
        patients=patients,
        dates=dates,
        subgroups=subgroups,
        threshold=card.threshold if card and threshold is None else threshold,
        band_cuts=[band.lowest for band in card.actions[1:]] if card else (),
        seed=seed,
    )
    if other_outcomes:
        outcomes = {name: outcome_in(table, Outcome(variable=name), strict=False) for name in other_outcomes}
        side_by_side = across_outcomes(predictions, outcomes, patients=patients, seed=seed)
        results = results.adding(tables={TableName.OUTCOMES: side_by_side})
    return replace(results, card=card, title=card.title if card else predictions[0].label, draw=draw_figure)


def subgroup_columns(table: pd.DataFrame, asked: Sequence[str] | None, found: Sequence[str]) -> pd.DataFrame:
    """Return the columns to compare groups by: those `asked` for, or else age and those `found`."""
    if asked is None:
        age = find_vitals(table).get("age")
        asked = [*([age.column] if age else []), *sorted(found, key=lambda name: "sex" not in name.lower())]
    return table.iloc[:, find_columns(table.columns, list(dict.fromkeys(asked)))]


def evaluate_card(card: Any, X: pd.DataFrame, y: Any = None, **options: Unpack[Options]) -> Results:
    """Measure a card, or a fitted `AutoScore`, on rows that it was not made from. See `compare`."""
    return compare({"scorecard": card}, X, y, **options)


def compare(models: Mapping[str, Any], X: pd.DataFrame, y: Any = None, **options: Unpack[Options]) -> Results:
    """Measure each model on the same rows, and compare the first with the others.

    A model is a card, a published score, a fitted scikit-learn estimator, or a score per row where higher
    is sicker (so give `-X["esi"]`). That, `y`, `patients` and `dates` may be values or the name of a column
    of `X`; `subgroups` names columns. The outcome and `threshold` default to the first card's; `event`,
    `grades` or `horizons` define another outcome. Rows whose outcome is unknown are left out.
    """
    if unknown := set(options) - set(Options.__annotations__):
        raise InputError(
            f"There is no option {listing(unknown)}. There are: {listing(Options.__annotations__)}."
        )
    if not isinstance(models, Mapping) or not models:
        raise InputError('Give the models by name, as in {"ours": card, "NEWS2": published("news2")}.')
    table = as_table(X)
    models = {str(name): getattr(model, "card_", model) for name, model in models.items()}
    cards = [model for model in models.values() if isinstance(model, Scorecard)]
    observed, known = _outcome(table, y, cards[0].outcome if cards else Outcome(), options)
    first = next(iter(models.values()))
    card = first if isinstance(first, Scorecard) else None
    patients, dates = (
        None if options.get(key) is None else _column(table, options.get(key), key)[known]
        for key in ("patients", "dates")
    )
    results = measure(
        [_prediction(name, model, table, observed).take(known) for name, model in models.items()],
        table[known],
        observed,
        card=card,
        patients=patients,
        dates=None if dates is None else read_dates(dates),
        subgroups=_subgroups(table, options.get("subgroups", ()))[known],
        threshold=options.get("threshold"),
        seed=options.get("seed", 0),
    )
    notes = results.tables[TableName.MODELS].query("note != ''")[["model", "label", "note"]].to_numpy()
    noted = (Finding("note", name, f"{label}: {note}") for name, label, note in notes)
    return results.adding(findings=(*noted, *unknown_outcomes(known)))


def _outcome(table: pd.DataFrame, y: Any, outcome: Outcome, options: Options) -> tuple[Observed, Any]:
    fields = dict(outcome)
    if events := level_texts(options.get("event")):
        fields["events"] = events
    if "grades" in options:
        fields |= {"kind": "ordinal", "grades": level_texts(options["grades"])}
    if "horizons" in options:
        fields |= {"kind": "survival", "horizons": listed(options["horizons"])}
    outcome = parse(Outcome, fields)
    if y is None or isinstance(y, str):
        if not (y or outcome.variable):
            raise InputError("Give the outcome as `y`: its values, or the name of its column.")
        return outcome_in(table, outcome.replace(variable=y or outcome.variable), strict=False)
    timed = np.ndim(y) == 2 and np.shape(y)[1] == 2
    return read_outcome(_aligned(table, y, "y"), outcome, kind="survival" if timed else None, strict=False)


def _aligned(table: pd.DataFrame, values: Any, name: str) -> Any:
    """Refuse values that are not one per row, or that hold the table's rows in another order."""
    if not hasattr(values, "__len__") or len(values) != len(table):
        raise InputError(
            f"{name!r} must be the name of a column, or hold a value for each of {len(table):,} rows."
        )
    check_row_order(table, values, name)
    return values


def _column(table: pd.DataFrame, values: Any, name: str) -> "pd.Series[Any]":
    if isinstance(values, str):
        return table.iloc[:, find_columns(table.columns, [values], "X")[0]]
    if np.ndim(_aligned(table, values, name)) != 1:
        raise InputError(f"{name!r} must hold one value for each row, not several columns.")
    return pd.Series(values)


def _subgroups(table: pd.DataFrame, subgroups: str | Sequence[str] | pd.DataFrame) -> pd.DataFrame:
    if isinstance(subgroups, pd.DataFrame | pd.Series):
        return pd.DataFrame(_aligned(table, subgroups, "subgroups"))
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
        _aligned(table, model, name)
        return replace(model, name=name)
    if hasattr(model, "fit"):
        return Prediction(name, name, *_estimator_output(name, model, table, observed))
    column = _column(table, model, name)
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
    plain = Outcome(events=observed.outcome.events) if isinstance(observed, Survival) else observed.outcome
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
    if isinstance(observed, Survival):
        return score, None
    return score, risks[:, 1:] if isinstance(observed, Binary) else risks
