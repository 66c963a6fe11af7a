import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import logit

from autoscore import Scorecard, monitor, recalibrate
from autoscore.data.outcomes import outcome_in
from autoscore.data.splits import split_rows
from tests.study.streams import BY_HAND, OUTCOMES, fitted, in_fahrenheit, patients, with_outcomes

SICKER = with_outcomes(patients(6000, 3), shift=0.8, slope=0.3)
PARENT = fitted().replace(name="Ward score", actions=BY_HAND.actions)


def estimates(results, model):
    return results.metrics.query("model == @model and cohort == 'test'").set_index("metric")["estimate"]


def split(visits, **options):
    return split_rows(outcome_in(visits, OUTCOMES["binary"])[0], test_share=0.3, **options)


@pytest.mark.parametrize("depth", ["intercept", "slope"])
def test_new_risks_are_those_of_statsmodels_and_the_rest_is_kept(depth):
    card = recalibrate(PARENT, SICKER, outcome="admitted", depth=depth).card
    rows = SICKER.iloc[split(SICKER).development]
    old = logit(PARENT.risk(rows).to_numpy())
    terms = (
        {"exog": sm.add_constant(old)} if depth == "slope" else {"exog": np.ones(len(rows)), "offset": old}
    )
    expected = sm.GLM(rows["admitted"], family=sm.families.Binomial(), **terms).fit().fittedvalues
    assert card.risk(rows).tolist() == pytest.approx(expected.tolist(), abs=1e-4)
    assert (card.items, card.threshold, card.actions) == (PARENT.items, PARENT.threshold, PARENT.actions)
    assert card.origin.parent == PARENT.version != card.version


@pytest.mark.parametrize("depth", ["intercept", "slope", "points"])
@pytest.mark.parametrize(("kind", "suffix"), [("binary", ""), ("ordinal", "_2"), ("survival", "_10")])
def test_calibration_is_restored_on_other_rows(kind, suffix, depth, tmp_path):
    visits = with_outcomes(patients(5000, 4), shift=0.8)
    results = recalibrate(fitted(kind), visits, outcome=OUTCOMES[kind].variable, depth=depth)
    assert estimates(results, "before")["observed_expected" + suffix] > 1.3
    assert estimates(results, "scorecard")["observed_expected" + suffix] == pytest.approx(1, abs=0.12)
    results.card.save(tmp_path / "card.json")
    assert Scorecard.load(tmp_path / "card.json") == results.card


def test_the_patients_kept_aside_influence_nothing():
    visits = SICKER.assign(patient_id=np.arange(6000) // 3)
    held = visits.index.isin(split(visits, patients=visits["patient_id"]).tests["test"])
    changed = visits.assign(age=visits["age"].mask(held, 90))
    first, second = (
        recalibrate(PARENT, each, outcome="admitted", depth="points") for each in (visits, changed)
    )
    assert first.card == second.card
    assert first.metrics["n"][0] == held.sum() == 6000 - first.card.development.patients


def test_new_points_keep_the_bands_and_the_sensitivity_but_not_the_actions():
    visits = patients(9000)
    visits = with_outcomes(
        visits, (visits["mode"] == "ambulance") * -1.0 + (visits["temperature"] >= 38) * 0.6
    )
    results = recalibrate(PARENT, visits, outcome="admitted", depth="points")
    card, events = results.card, visits.iloc[split(visits).development].query("admitted == 1")
    assert [[band.text for band in item.bands] for item in card.items] == [
        [band.text for band in item.bands] for item in PARENT.items
    ]
    assert (card.item("mode").points, card.item("temperature").points) == ((0, 0), (0, 3))
    assert estimates(results, "scorecard")["auroc"] > estimates(results, "before")["auroc"]
    new, old = ((each.total(events) >= each.threshold.total).mean() for each in (card, PARENT))
    assert (card.total(events) > card.threshold.total).mean() < old <= new
    assert (card.actions, card.name) == ((), "Ward score (new points)")
    assert {"actions_removed", "threshold_moved", "no_points"} <= {
        each.kind for each in results.findings if each.concern
    }


def test_a_band_that_nobody_is_in_keeps_its_place():
    visits = with_outcomes(patients(5000)).query("sbp >= 100")
    low, middle, high = (
        recalibrate(PARENT, visits, outcome="admitted", depth="points").card.item("sbp").points
    )
    assert low > middle >= high == 0


@pytest.mark.parametrize("depth", [None, "points"])
def test_a_card_written_by_hand_gains_risks_and_a_reference(depth):
    card = recalibrate(BY_HAND, SICKER, outcome="admitted", depth=depth).card
    assert card.risk(SICKER.dropna()).mean() == pytest.approx(SICKER.dropna()["admitted"].mean(), abs=0.02)
    assert all(item.missing is None for item in card.items)
    assert monitor(card, SICKER, date="arrival", outcome="admitted").alerts.empty


def test_a_banded_table_that_says_zero_keeps_its_rows():
    card = BY_HAND.replace(
        risk_table=[{"total": 0, "risk": 0}, {"total": 2, "risk": 0.1}, {"total": 5, "risk": 0.4}]
    )
    table = recalibrate(card, SICKER, outcome="admitted", depth="slope").card.risk_table
    assert [row.total for row in table] == [0, 2, 5]
    assert 0.1 < table[0].risk < table[1].risk < table[2].risk


@pytest.mark.parametrize(
    ("card", "visits", "options"),
    [
        pytest.param(PARENT, in_fahrenheit(SICKER), {}, id="another unit"),
        pytest.param(BY_HAND, SICKER, {"depth": "intercept"}, id="no risks to shift"),
        pytest.param(PARENT, SICKER, {"depth": "slope", "event": 0}, id="risk falls"),
        pytest.param(PARENT, SICKER.head(20), {}, id="too few events"),
    ],
)
def test_what_would_give_a_wrong_card_is_refused(card, visits, options, refused):
    with refused():
        recalibrate(card, visits, outcome="admitted", **options)
