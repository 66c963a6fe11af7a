import numpy as np
import pandas as pd
import pytest

from autoscore import AutoScore, boosted_model, monitor, simulate_visits
from benchmarks import drift_alerts
from tests.study.streams import BY_HAND, OUTCOMES, fitted, in_fahrenheit, patients, stream, with_outcomes


def watch(visits, card=None, **options):
    return monitor(card or fitted(), visits, **{"date": "arrival", "outcome": "admitted"} | options)


def named(drift):
    return set(zip(drift.alerts["variable"], drift.alerts["kind"], drift.alerts["signal"], strict=True))


def weeks(drift):
    return sorted(set(pd.to_datetime(drift.alerts["period"]).dt.isocalendar()["week"]))


def test_a_fitted_card_on_the_simulated_hospital_is_quiet_and_names_each_change():
    card = drift_alerts.fitted_card(0)
    streams = [drift_alerts.steady_stream(seed) for seed in range(4)]
    assert all(drift_alerts.alerts_of(card, visits).empty for visits in streams)
    for change in drift_alerts.CHANGES.values():
        for week in (1, 14):
            result = drift_alerts.judge(card, streams[0], change, week)
            assert result == {"named within two weeks": True, "any other alert": False}


def test_steady_streams_stay_quiet_with_small_periods_and_a_small_reference():
    alerts = [
        len(watch(stream(10, seed, 150), fitted(n=400, seed=500 + seed), by="day").alerts)
        for seed in range(20)
    ]
    assert np.count_nonzero(alerts) <= 1


def test_a_certain_but_small_shift_is_mentioned_without_an_alert(snapshot):
    visits = patients(60_000, per_week=20_000)
    drift = watch(with_outcomes(visits.assign(sbp=visits["sbp"] - 2)), by="week")
    assert drift.alerts.empty
    assert drift.smaller_shifts == snapshot


def test_three_changes_in_one_stream_are_told_apart(snapshot):
    visits = patients(8000)
    visits["sbp"] -= 15 * (visits["week"] >= 4)
    visits = with_outcomes(visits, np.log(2.5) * (visits["week"] >= 12))
    drift = watch(in_fahrenheit(visits, visits["week"] >= 8))
    first = drift.alerts.groupby(["variable", "kind", "signal"])["period"].min()
    assert first.to_dict() == {
        ("sbp", "patients", "mean"): "2024-01-22",
        ("temperature", "recording", "unit"): "2024-02-19",
        ("admitted", "outcomes", "odds"): "2024-03-18",
    }
    assert str(drift) == snapshot


@pytest.mark.parametrize("baseline", [None, 3])
def test_a_card_without_an_accepted_range_or_risks_still_names_fahrenheit(baseline):
    visits = stream()
    drift = watch(in_fahrenheit(visits, visits.index > 3300), BY_HAND, baseline=baseline)
    assert named(drift) == {("temperature", "recording", "unit")}
    assert weeks(drift) == list(range(7, 13))


def test_fahrenheit_is_named_under_any_column_name(snapshot):
    card, visits = BY_HAND.replace(items=[BY_HAND.items[2].replace(variable="x3")]), stream()
    drift = watch(in_fahrenheit(visits, visits.index > 3300).rename(columns={"temperature": "x3"}), card)
    assert named(drift) == {("x3", "recording", "scale")}
    assert str(drift) == snapshot


def test_a_one_week_spike_does_not_linger():
    visits = patients(6000)
    assert weeks(watch(with_outcomes(visits.assign(age=visits["age"] + 20 * (visits["week"] == 5))))) == [5]


def test_small_days_add_up_to_an_alert():
    visits = patients(600, per_week=70)
    visits["sbp"] -= 15 * (visits["week"] >= 5)
    drift = watch(visits, outcome=None, by="day")
    assert set(drift.alerts["variable"]) == {"sbp"}
    assert "2024-01-29" <= drift.alerts["period"].min() <= "2024-02-08"


def test_a_shift_that_outcomes_do_not_follow_points_to_the_device():
    visits = stream(per_week=1500)
    drift = watch(visits.assign(sbp=visits["sbp"] - 30 * (visits["week"] > 6)))
    assert {kind for _, kind, signal in named(drift) if signal != "weight"} == {"patients"}
    assert [each.variable for each in drift.findings if each.kind == "unfollowed_shift"] == ["sbp"]


@pytest.mark.parametrize(
    ("variable", "change", "signals"),
    [
        ("sbp", lambda column: column.mask(column < 120), {"missing"}),
        ("sbp", lambda column: column * np.nan, {"missing"}),
        ("sbp", lambda column: column.mask(column.index % 5 == 0, -999), {"refused"}),
        ("sbp", lambda column: column / 7.5, {"scale"}),
        ("temperature", lambda column: column.fillna(-999), {"refused"}),
        ("mode", lambda column: column.replace("ambulance", "EMS"), {"new_level", "vanished_level"}),
        ("mode", lambda column: column.replace("police", "walk-in"), {"vanished_level"}),
    ],
)
def test_a_fault_in_the_recording_is_nothing_else(variable, change, signals):
    visits = stream()
    visits[variable] = visits[variable].mask(visits["week"] > 6, change(visits[variable]))
    drift = watch(visits)
    assert named(drift) == {(variable, "recording", signal) for signal in signals}
    assert weeks(drift)[0] == 7


def test_a_new_level_is_not_named_for_one_patients_many_visits():
    visits = stream().assign(person=lambda table: table.index)
    visits.loc[(visits["week"] > 10) & (visits.index % 10 == 0), ["mode", "person"]] = "Dr Rare's clinic", -1
    assert "Dr Rare" in str(watch(visits))
    assert "Dr Rare" not in str(watch(visits, patient="person"))


def test_other_spellings_of_a_level_are_no_change():
    visits = stream()
    assert watch(
        visits.assign(mode=visits["mode"].mask(visits["week"] > 6, " " + visits["mode"].str.upper()))
    ).alerts.empty


def test_a_shift_between_levels_of_one_band_is_seen():
    visits = stream()
    visits.loc[(visits["week"] > 6) & (visits["mode"] == "walk-in") & (visits.index % 3 == 0), "mode"] = (
        "police"
    )
    assert named(watch(visits)) == {("mode", "patients", "level")}


def test_an_item_that_loses_its_meaning_is_named():
    visits = patients(18_000, per_week=1500)
    lost = -0.5 * (np.select([visits["age"] >= 75, visits["age"] >= 50], [3, 1]) - 1.1) * (visits["week"] > 6)
    drift = watch(with_outcomes(visits, lost))
    assert drift.alerts.loc[drift.alerts["signal"] == "weight", "variable"].mode().tolist() == ["age"]
    assert set(drift.alerts["kind"]) == {"outcomes"}


def test_optimism_is_no_drift_but_a_total_that_never_worked_is_named():
    visits = patients(24_000, per_week=4000)
    assert "weight" not in set(watch(with_outcomes(visits, slope=0.37)).alerts["signal"])
    assert ("total", "outcomes", "weight") in named(watch(with_outcomes(visits, slope=0.1)))


@pytest.mark.parametrize("first_in", [0, 1])
def test_outcomes_that_arrive_first_raise_no_alert(first_in, snapshot):
    visits = stream()
    pending = (visits["week"] > 10) & (visits["admitted"] != first_in) & (visits.index % 4 > 0)
    drift = watch(visits.assign(admitted=visits["admitted"].mask(pending | (visits["week"] == 12))))
    assert drift.alerts.empty
    assert [each.message for each in drift.findings if each.kind == "late_outcomes"] == snapshot


def test_outcomes_that_are_always_partly_unknown_still_show_a_change():
    visits = patients(9000, per_week=750)
    visits = with_outcomes(visits, np.log(2.5) * (visits["week"] > 6))
    assert weeks(watch(visits.assign(admitted=visits["admitted"].mask(visits.index % 3 == 0))))[0] == 7


@pytest.mark.parametrize("outcome", [None, "admitted"])
def test_without_outcomes_the_verdict_says_what_it_cannot_tell(outcome):
    drift = watch(stream().assign(admitted=""), outcome=outcome)
    assert {answer.kind: answer.changed for answer in drift.verdict} == {
        "recording": False,
        "patients": False,
        "outcomes": None,
    }


def test_repeat_patients_do_not_look_like_change():
    visits = stream(per_week=40)
    repeated = visits.loc[visits.index.repeat(25)].rename_axis("stay").reset_index()
    assert watch(repeated, patient="stay").alerts.empty
    assert not watch(repeated, patient="none").alerts.empty


@pytest.mark.parametrize("kind", ["ordinal", "survival"])
def test_grades_and_survival(kind):
    visits, outcome = patients(12_000, per_week=1000), OUTCOMES[kind].variable
    assert watch(with_outcomes(visits), fitted(kind), outcome=outcome).alerts.empty
    drift = watch(with_outcomes(visits, np.log(2.5) * (visits["week"] > 6)), fitted(kind), outcome=outcome)
    assert (outcome, "outcomes", "odds") in named(drift)
    assert weeks(drift)[0] == 7


def test_follow_up_that_has_only_begun_raises_no_alert():
    visits = stream(per_week=1000)
    so_far = (visits["arrival"].max() - visits["arrival"]).dt.days + 0.5
    visits = visits.assign(
        died=visits["died"] * (visits["days"] <= so_far), days=np.minimum(visits["days"], so_far)
    )
    assert watch(visits, fitted("survival"), outcome="died").alerts.empty


def test_the_tables_agree_with_pandas_and_scikit_learn():
    from sklearn.metrics import roc_auc_score

    visits, card = stream(4), fitted()
    tables, week = watch(visits, by="week").tables, visits[visits["week"] == 2]
    period, totals = tables["periods"].iloc[1], card.total(week)
    assert period["visits"] == 500
    assert period["auroc"] == pytest.approx(roc_auc_score(week["admitted"], totals))
    assert period["observed_expected"] == pytest.approx(week["admitted"].sum() / card.risk(week).sum())
    assert period["alert_rate"] == pytest.approx((totals >= card.threshold.total).mean())
    sizes = (card.points(week) - card.points(patients(8000, 1000)).mean()).abs()
    shares = tables["attribution"].query("period == '2024-01-08'")["share"]
    assert shares.tolist() == pytest.approx(sizes.div(sizes.sum(axis=1), axis=0).mean().tolist())


def test_row_order_changes_nothing():
    visits = in_fahrenheit(stream(), np.arange(6000) > 4000)
    pd.testing.assert_frame_equal(watch(visits).alerts, watch(visits.sample(frac=1, random_state=0)).alerts)


def test_a_period_of_a_few_visits_is_counted_but_not_described():
    drift = watch(stream().iloc[:5503])
    assert drift.tables["periods"].iloc[-1][["visits", "partial"]].tolist() == [3, True]
    assert drift.tables["variables"].query("period == '2024-03-18'")["mean"].isna().all()
    assert watch(stream().iloc[:15]).verdict[0].changed is None


def test_what_was_not_tested_is_not_called_steady(snapshot):
    sparse = watch(stream(40, per_week=10), by="day")
    assert [answer.changed for answer in sparse.verdict] == [None]
    assert [each.message for each in sparse.findings if each.concern] == snapshot
    visits = stream()
    only_early = watch(visits.assign(admitted=visits["admitted"].mask(visits["week"] > 3)), baseline=3)
    assert {answer.kind: answer.changed for answer in only_early.verdict}["outcomes"] is None


def test_a_card_without_a_summary_needs_two_periods(refused):
    with refused():
        watch(stream(), BY_HAND, by="year")


def test_a_boosted_model_is_watched_through_its_shap_values():
    pytest.importorskip("lightgbm")

    model = boosted_model(stream(8, seed=5), outcome="admitted", variables=BY_HAND.variables)
    visits = patients(4000)
    drift = watch(with_outcomes(visits.assign(sbp=visits["sbp"] - 25 * (visits["week"] > 4))), model)
    assert named(drift) == {("sbp", "patients", "mean")}
    assert drift.tables["attribution_change"]["variable"][0] == "sbp"


def test_no_change_in_outcomes_is_claimed_only_where_they_were_judged(snapshot):
    visits = stream(8)
    visits["sbp"] = visits["sbp"].mask(visits["week"] > 5)
    drift = monitor(fitted(), visits, date="arrival", outcome="admitted")
    assert str(drift) == snapshot


def test_a_model_is_not_fitted_with_a_mapping_that_it_would_ignore():
    with pytest.raises(TypeError):
        boosted_model(stream(1), outcome="admitted", variables=["temperature"], units={"temperature": "F"})


@pytest.fixture(scope="module")
def default_card():
    """Two items, so that most danger signs read a column that scores nothing."""
    visits = simulate_visits(3000)
    columns = ["age", "heart_rate", "resp_rate", "sbp", "temperature_c", "spo2", "acvpu"]
    return AutoScore(n_variables=2).fit(visits[columns], visits["admitted"]).card_


def test_visits_that_a_default_card_stops_applying_to_raise_an_alert(default_card, snapshot, refused):
    visits = simulate_visits(4000, seed=1).query("arrival < '2020'").assign(admitted=None)
    assert watch(visits, default_card, by="year").alerts.empty
    unborn = (visits["arrival"] >= "2019") & (visits.index % 3 == 0)
    drift = watch(visits.assign(age=visits["age"].mask(unborn, 0)), default_card, by="year")
    assert named(drift) == {("age", "recording", "scope")}
    assert str(drift) == snapshot
    with refused():
        watch(visits.assign(age=visits["age"].mask(visits["arrival"] < "2018", 0)), default_card, by="year")


def test_a_danger_sign_that_can_never_be_checked_is_a_concern(default_card, snapshot):
    drift = watch(simulate_visits(1000, seed=1).assign(acvpu=None), default_card, by="year")
    assert [each.message for each in drift.findings if each.kind == "unchecked_signs"] == snapshot


def test_limits_and_marks_for_unknown_are_read_as_they_were_in_development():
    def visits(seed):
        table = stream(8, seed)
        troponin = np.random.default_rng(seed).lognormal(-4.5 + table["admitted"], 1).round(3)
        cells = np.where(troponin < 0.01, "<0.01", troponin.astype(str))
        return table.assign(troponin=np.where(table.index % 9 == 0, "?", cells))

    development = visits(seed=5)
    card = AutoScore(n_variables=2).fit(development[["sbp", "troponin"]], development["admitted"]).card_
    drift = watch(visits(seed=6), card)
    troponin = drift.tables["variables"].query("variable == 'troponin'")
    assert drift.alerts.empty and not drift.smaller_shifts and not troponin["refused"].any()
    assert troponin["mean"].mean() == pytest.approx(troponin["reference_mean"].mean(), rel=0.1)
    assert troponin["not_recorded"].mean() == pytest.approx(1 / 9, abs=0.01)
