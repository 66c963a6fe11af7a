import tomllib
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import tomli_w
from sklearn.naive_bayes import GaussianNB

from autoscore import simulate_visits
from autoscore.card.schema import parse
from autoscore.data.check.check import check_columns
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary
from autoscore.data.privacy import FEWEST_PATIENTS
from autoscore.evaluate.discrimination import discrimination
from autoscore.report.plots.selection import attribution_figure
from autoscore.report.plots.style import to_svg
from autoscore.study.rivals import Rivals, run_rivals

DEVELOPMENT = np.arange(600)


@pytest.fixture(scope="module")
def visits():
    return simulate_visits(900)


def run(rivals, table, event=None, **options):
    observed = Binary(table["admitted"].to_numpy(bool) if event is None else event).take(DEVELOPMENT)
    predictors = table.iloc[DEVELOPMENT].filter(regex="^(age|sex|heart_rate|resp_rate|sbp|cost.*)$")
    return run_rivals(
        rivals, Dataset(check_columns(predictors, observed).columns, observed), table, **options
    )


def test_the_default_rivals_predict_every_row_and_learn_only_from_development_rows(visits):
    steps = []
    fitted = run(Rivals(), visits, progress=steps.append)
    found = {each.name: each for each in fitted.predictions}
    assert {"news2", "mews", "gradient_boosting", "spline_logistic"} <= set(found)
    assert {len(each) for each in found.values()} == {900}
    assert steps == ["Fitting gradient boosting", "Fitting spline logistic"]
    assert (
        fitted.results.rival_seconds > 0 and 0.55 < fitted.results.cross_validated["Gradient boosting"] < 0.95
    )
    alone = run(Rivals(published=()), visits.iloc[DEVELOPMENT]).predictions
    for each in alone:
        np.testing.assert_array_equal(each.score, found[each.name].score[DEVELOPMENT])


def test_a_comparator_goes_the_way_it_is_declared(visits):
    observed = Binary(visits["admitted"].to_numpy(bool))
    table = visits.assign(pacs="P" + visits["triage_level"].astype(str), news2=visits["triage_level"])
    order = tuple(sorted(table["pacs"].dropna().unique(), reverse=True))
    rivals = Rivals(
        published=("news2",), models=(), columns={"triage_level": "lower", "news2": "higher", "pacs": order}
    )
    areas = {each.name: discrimination(observed, each.score) for each in run(rivals, table).predictions}
    assert list(areas) == ["news2", "triage_level", "news2_column", "pacs"]
    assert areas["pacs"] == pytest.approx(areas["triage_level"]) == 1 - areas["news2_column"]
    assert areas["triage_level"] > 0.6


def test_feature_sets_grow_and_estimators_join(visits):
    rivals = Rivals(
        published=(), models=("spline_logistic",), feature_sets={"Who": ("Age",), "Vital signs": ("sbp",)}
    )
    found = run(rivals, visits, estimators=[GaussianNB(), GaussianNB()]).predictions
    names = [
        "spline_logistic",
        "gaussiannb",
        "gaussiannb_2",
        "spline_logistic_who",
        "spline_logistic_vital_signs",
    ]
    assert [each.name for each in found] == names
    assert "1 variable," in found[-2].note and "2 variables" in found[-1].note


def test_vital_signs_as_news2_points_lose_what_lies_within_a_band(visits):
    rivals = Rivals(published=(), models=("spline_logistic",), news2_points=True)
    alike = visits.iloc[[0] * 3].assign(heart_rate=[55, 90, 131])
    raw, coded = run(rivals, pd.concat([visits, alike])).predictions
    assert coded.name == "spline_logistic_news2_points" and raw.score[-3] != raw.score[-2]
    assert coded.score[-3] == coded.score[-2] < coded.score[-1]


def test_shap_is_summarised_and_drawn_with_text_as_text(visits, needs):
    needs(find_spec("lightgbm"), "lightgbm")
    table = visits.assign(**{"cost $a$ <b>": visits["heart_rate"] * 2 + visits["age"]})
    summary = run(Rivals(published=(), models=(), shap=True), table).results.tables["attribution"]
    assert summary["n"].min() >= FEWEST_PATIENTS and summary["importance"].is_monotonic_decreasing
    age = summary[summary["variable"] == "age"]
    assert age["mean"].iloc[0] < 0 < age["mean"].iloc[-1]
    assert "$a$ &lt;b&gt;" in to_svg(attribution_figure(summary))


def test_a_model_that_cannot_be_fitted_is_named_and_left_out(visits):
    fitted = run(Rivals(published=()), visits, event=np.arange(900) == 5)
    assert [each.name for each in fitted.predictions] == ["spline_logistic"]
    assert "gradient boosting was left out" in fitted.results.findings[0].message


@pytest.mark.parametrize(
    "settings",
    [
        {"published": ["news3"]},
        {"models": ["forest"]},
        {"columns": {"triage": "lower"}},
        {"columns": {"triage_level": "down"}},
        {"columns": {"sex": "higher"}},
        {"columns": {"triage_level": ["2", "1"]}},
        {"feature_sets": {"labs": ["lactate"]}},
        {"feature_sets": {"who": ["age"]}, "models": []},
    ],
)
def test_mistakes_are_named(visits, settings, refused):
    with refused():
        run(parse(Rivals, settings), visits)


def test_settings_survive_a_study_file():
    columns = {"esi": "lower", "colour": ("green", "red")}
    for rivals in (
        Rivals(),
        Rivals(published=(), models=(), columns=columns, feature_sets={"z": ("a",), "a": ("b",)}),
    ):
        loaded = parse(Rivals, tomllib.loads(tomli_w.dumps(rivals.model_dump(exclude_none=True))))
        assert loaded == rivals and list(loaded.feature_sets) == list(rivals.feature_sets)
