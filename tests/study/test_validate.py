import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from autoscore import AutoScore, published, recalibrate, simulate_visits, validate
from autoscore.evaluate.names import MAIN_METRIC
from tests.study.streams import BY_HAND, OUTCOMES, fitted, in_fahrenheit, patients, stream, with_outcomes

VISITS = stream(4)


def measure(results, metric="auroc", model="scorecard"):
    return results.metrics.set_index(["model", "cohort", "metric"]).sort_index().loc[model, "test", metric]


def messages(results, kind):
    return [finding.message for finding in results.findings if finding.kind == kind]


def test_the_frozen_risks_show_another_event_rate():
    visits, card = with_outcomes(patients(3000), shift=1), fitted()
    results = validate(card, visits, outcome="admitted")
    assert measure(results)["estimate"] == pytest.approx(
        roc_auc_score(visits["admitted"], card.total(visits))
    )
    ratio = visits["admitted"].sum() / card.risk(visits).sum()
    assert measure(results, "observed_expected")["estimate"] == pytest.approx(ratio)
    assert messages(results, "miscalibrated")
    assert results.card == card


@pytest.mark.parametrize("kind", ["ordinal", "survival"])
def test_grades_and_survival(kind):
    results = validate(fitted(kind), VISITS, outcome=OUTCOMES[kind].variable)
    assert measure(results, MAIN_METRIC[kind])["lower"] > 0.6
    assert not messages(results, "miscalibrated")


def test_mapped_names_and_units_give_the_same_figures():
    theirs = in_fahrenheit(VISITS).rename(columns={"temperature": "Temp", "sbp": "systolic"})
    mapping = {"columns": {"temperature": "Temp", "sbp": "systolic"}, "units": {"temperature": "F"}}
    ours = measure(validate(fitted(), VISITS, outcome="admitted"))
    assert measure(validate(fitted(), theirs, outcome="admitted", **mapping)).equals(ours)


@pytest.mark.parametrize("card", [fitted(), BY_HAND], ids=["refused", "scored wrongly"])
def test_a_column_in_the_wrong_unit_is_the_first_concern(card, snapshot):
    concern = validate(card, in_fahrenheit(VISITS), outcome="admitted").concerns[0]
    assert concern.startswith(f"{VISITS['temperature'].count():,} ")
    assert concern == snapshot


@pytest.mark.parametrize("job", [validate, recalibrate])
def test_another_unit_is_queried_in_a_measurement_that_is_not_a_vital_sign(job, snapshot):
    visits = VISITS.assign(marker=VISITS["age"] / 50)
    wide = {"marker": {"accepted": [0, 1000]}}
    card = AutoScore(variables=["marker"], columns=wide).fit(visits[["marker"]], visits["admitted"]).card_
    assert not messages(
        job(card, visits.assign(marker=visits["marker"] * 1.3), outcome="admitted"), "rescaled"
    )
    other = visits.assign(marker=visits["marker"].mask(visits.index % 10 > 0, visits["marker"] * 88.4))
    assert messages(job(card, other, outcome="admitted"), "rescaled") == snapshot


def test_a_refused_level_is_not_said_to_be_unrecorded(snapshot):
    visits = VISITS.assign(mode=VISITS["mode"].mask(VISITS.index % 10 == 0, "helicopter"))
    assert messages(validate(fitted(), visits, outcome="admitted"), "population") == snapshot


def test_an_estimator_is_not_taken_for_its_card(refused):
    with refused():
        validate(AutoScore(), VISITS, outcome="admitted")


def test_only_real_differences_in_the_population_are_named(snapshot):
    assert not messages(validate(fitted(), VISITS, outcome="admitted"), "population")
    results = validate(fitted(), VISITS.assign(age=VISITS["age"] + 10), outcome="admitted")
    assert messages(results, "population") == snapshot
    line = results.tables["population"].query("variable == 'age' and measure == 'mean'").iloc[0]
    assert line["difference"] == pytest.approx(10 / VISITS["age"].std(), abs=0.06)


@pytest.mark.parametrize(
    ("start", "end", "days"), [("2024-01-08", None, 21), (None, "2024-01-07", 7), ("2024", "2024-01", 28)]
)
def test_a_date_range_includes_both_ends(start, end, days):
    visits = stream(4, per_week=700)
    visits["arrival"] += np.timedelta64(23, "h")
    assert (
        measure(validate(fitted(), visits, outcome="admitted", date="arrival", start=start, end=end))["n"]
        == days * 100
    )


@pytest.mark.parametrize(
    ("stored", "column", "values", "fits"),
    [
        ("Died", "status", ("Survived", "died"), True),
        ("Died", "other", ("Home", "Died"), True),
        ("Died", "other", (0, 1), True),
        ("Died", "status", ("Alive", "Dead"), False),
        ("0", "status", (1, 0), True),
        ("0", "other", (0, 1), False),
        ("2", "status", (0, 1), False),
        ("1", "other", (2, 1), False),
    ],
)
def test_the_cards_event_applies_only_where_it_fits(stored, column, values, fits, refused):
    card = fitted().replace(outcome={"variable": "status", "events": [stored]})
    visits = VISITS.assign(**{column: np.array(values)[VISITS["admitted"]]})
    if fits:
        assert measure(validate(card, visits, outcome=column))["events"] == VISITS["admitted"].sum()
    else:
        with refused():
            validate(card, visits, outcome=column)


def test_bare_years_give_no_alerts_a_day():
    metrics = [
        set(validate(fitted(), VISITS.assign(year=2020), outcome="admitted", date=date).metrics["metric"])
        for date in ("arrival", "year")
    ]
    assert metrics[0] - metrics[1] == {"alerts_per_day"}


def test_a_card_written_by_hand_leaves_out_the_rows_it_cannot_score(refused):
    results = validate(BY_HAND, VISITS, outcome="admitted")
    assert measure(results)["n"] == VISITS["temperature"].count()
    assert "observed_expected" not in set(results.metrics["metric"])
    with refused():
        validate(BY_HAND, VISITS.assign(sbp=np.nan), outcome="admitted")


def test_a_published_score_is_named_and_a_partial_one_says_so(snapshot):
    visits = simulate_visits(1500).dropna()
    results = validate("news2", visits, outcome="admitted")
    expected = roc_auc_score(visits["admitted"], published("news2").total(visits))
    assert [measure(results, model=name)["estimate"] for name in ("scorecard", "news2")] == pytest.approx(
        [expected] * 2
    )
    assert {"mews", "triage_level"} <= set(results.metrics["model"])
    partial = validate("news2", visits.drop(columns="on_oxygen"), outcome="admitted")
    assert partial.concerns[0] == snapshot
    assert "news2" not in set(partial.metrics["model"])
