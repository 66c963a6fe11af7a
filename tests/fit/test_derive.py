"""One derivation: every route to a card obeys the same rules."""

import pandas as pd
import pytest

from autoscore import AutoScore, build, parsimony, read_table, simulate_visits
from autoscore.study.settings import Study
from autoscore.study.stages import check_study, derive_card, read_study

pytestmark = pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")

QUICK = {"outcome": "admitted", "models": [], "published": [], "parsimony": 0, "bootstraps": 0}


@pytest.fixture(scope="module")
def visits():
    """Patients return, and there is a triage level."""
    return simulate_visits(2000, seed=1)


def both_cards(table, **settings):
    """Return the card of `build`'s stages, and the estimator fitted to the same development rows."""
    study = Study.of({"outcome": "admitted", **settings})
    prepared = check_study(study, read_study(study, table))
    rows = table.iloc[prepared.split.development]
    return derive_card(prepared).card, AutoScore(**settings).fit(
        rows.drop(columns="admitted"), rows["admitted"]
    )


@pytest.mark.parametrize("settings", [{}, {"method": "classic"}, {"keep": ["triage_level"]}])
def test_the_estimator_and_build_give_the_same_card(visits, settings):
    card, model = both_cards(visits, **settings)
    assert model.card_ == card == build(visits, **QUICK, **settings).card
    assert card.origin.settings["patient"] == "patient_id"
    assert ("triage_level" in card.variables) == ("keep" in settings)


@pytest.mark.parametrize("name", ["ktas", "nhamcs_2010"])
def test_the_estimator_and_build_give_the_same_card_on_real_patients(real_data, name):
    card, model = both_cards(read_table(real_data / f"{name}.csv.gz"))
    assert model.card_ == card


def test_an_excluded_column_does_not_displace_its_duplicate(visits):
    table = visits.assign(age_again=visits["age"])
    card, model = both_cards(table, exclude=["age"])
    assert model.card_.items == card.items
    assert "age_again" in card.variables


def test_the_notebooks_folds_leave_out_comparators_too(visits):
    table = parsimony(visits.drop(columns="admitted"), visits["admitted"], max_variables=2, n_folds=2).table
    assert "triage_level" not in set(table["variable"])


def test_an_array_is_paired_with_a_series_by_position(visits):
    X, y = visits[["age", "heart_rate"]].to_numpy(float), visits["admitted"].to_numpy()
    reversed_index = pd.Series(y, index=range(len(y))[::-1])
    assert AutoScore().fit(X, reversed_index).card_.items == AutoScore().fit(X, y).card_.items
