"""Every job on a typed-in card with each kind of item, halves, negatives, danger signs and `applies_to`."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

from autoscore import Scorecard, fine_tune, monitor, published, recalibrate, simulate_visits, validate
from autoscore.fit.tuning.edits import edits_text

pytestmark = pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")

FLAG = ["no", "yes"]
FLAGS = ["surgery", "bedridden", "cancer", "haemoptysis"]
WELLS = Scorecard(
    name="Wells, with shock index",
    applies_to={"variable": "age", "at_least": 16},
    inputs=[
        *({"variable": name, "levels": FLAG, "optional": name == "bedridden"} for name in FLAGS),
        {"variable": "sbp", "unit": "mmHg", "decimals": 0, "accepted": [0, 375]},
        {"variable": "age", "accepted": [0, 120]},
        {"variable": "lactate", "unit": "mmol/L", "accepted": [0, 40]},
        {"variable": "temp", "unit": "°C", "decimals": 1, "accepted": [10, 47]},
    ],
    items=[
        {"variable": "pulse", "cuts": [101], "points": [0, 1.5], "decimals": 0, "accepted": [0, 350]},
        {"variable": "other_diagnosis", "groups": [["no"], ["yes"]], "points": [0, -2], "missing": 0},
        {"variable": "shock", "ratio": ["pulse", "sbp"], "cuts": [0.9], "points": [0, 2], "missing": 0},
        {
            "variable": "immobile",
            "highest": [{"variable": name, "levels": ["yes"], "points": 1.5} for name in FLAGS[:2]],
            "missing": 0,
        },
        {
            "variable": "history",
            "count": [{"variable": name, "levels": ["yes"]} for name in FLAGS[2:]],
            "cuts": [1, 2],
            "points": [0, 1, 2],
            "missing": 0,
        },
    ],
    danger_signs=[
        {"variable": "pulse", "at_least": 131},
        {"variable": "lactate", "at_least": 4},
        {"variable": "temp", "at_most": 35},
    ],
    threshold={"total": 4.5},
    actions=[{"lowest": -2, "highest": 4, "name": "Unlikely"}, {"lowest": 4.5, "name": "Likely"}],
)


def simulated(n=4000):
    random = np.random.default_rng(0)
    visits = pd.DataFrame(
        {
            "arrival": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) * 7 // 500, "D"),
            "age": random.integers(10, 95, n),
            "pulse": random.normal(92, 20, n).round(),
            "sbp": random.normal(128, 20, n).round(),
            "lactate": random.lognormal(0.4, 0.5, n).round(1),
            "temp": random.normal(37, 0.8, n).round(1),
            "acvpu": random.choice(["A", "V", "P"], n, p=[0.9, 0.07, 0.03]),
            **{name: random.choice(FLAG, n, p=[0.75, 0.25]) for name in [*FLAGS, "other_diagnosis"]},
        }
    )
    visits["cancer"] = visits["cancer"].mask(random.random(n) < 0.05)
    log_odds = 0.5 * WELLS.tally(visits).sums - 2
    return visits.assign(embolism=(log_odds + random.logistic(size=n) > 0).astype(int))


VISITS = simulated()
ADULTS = VISITS[VISITS["age"] >= 16]
X, Y = VISITS.drop(columns=["arrival", "embolism"]), VISITS["embolism"]


def messages(results, *kinds):
    return [finding.message for finding in results.findings if finding.kind in kinds]


def keeps_all_but_points(card):
    kept = ("inputs", "danger_signs", "danger_action", "applies_to", "item_names")
    return all(getattr(card, name) == getattr(WELLS, name) for name in kept)


@pytest.fixture
def score(cli, tmp_path):
    WELLS.save(tmp_path / "card.json")

    def call(table, *options):
        table.to_csv(tmp_path / "table.csv", index=False)
        _, out, err = cli("score", tmp_path / "card.json", tmp_path / "table.csv", *options)
        return pd.read_csv(io.StringIO(out), keep_default_na=False, na_values={"total": ""}), err

    return call


def test_score_reads_the_optional_columns_and_writes_the_signs(score):
    (scored, _), explained = score(VISITS), WELLS.explain(VISITS)
    np.testing.assert_array_equal(scored["total"], explained["total"].to_numpy(float, na_value=np.nan))
    assert scored["danger_signs"].tolist() == explained["danger_signs"].tolist()
    assert set(scored["alert"][VISITS["lactate"] >= 4]) == {"True"}
    assert scored["total"].min() == -2


def test_score_says_which_signs_it_could_not_check(score, snapshot):
    table = ADULTS.head(20).drop(columns=["lactate", "bedridden"])
    scored, err = score(table.assign(temp=table["temp"] * 1.8 + 32))
    assert set(scored["unchecked_signs"]) == {"lactate; temp"}
    assert err == snapshot


def test_an_input_that_only_a_sign_reads_is_mapped_and_converted(score):
    theirs = ADULTS.head(2).drop(columns="lactate").assign(Lac=[35, 37], pulse=80, temp=37)
    scored, _ = score(theirs, "--column", "lactate=Lac", "--unit", "lactate=mg/dL")
    assert scored["danger_signs"].tolist() == ["", "lactate 4 mmol/L or more"]


def test_validate_converts_lactate():
    item = {"variable": "lactate", "unit": "mmol/L", "cuts": [2.05], "points": [0, 1], "accepted": [0, 40]}
    card, visits = Scorecard(items=[item]), VISITS[["lactate", "embolism"]]
    theirs = visits.assign(lactate=visits["lactate"] * 9.01)
    converted = validate(card, theirs, outcome="embolism", units={"lactate": "mg/dL"})
    assert converted.metrics.equals(validate(card, visits, outcome="embolism").metrics)


def test_urea_nitrogen_is_not_taken_for_urea(refused):
    card = Scorecard(items=[{"variable": "urea", "unit": "mmol/L", "cuts": [7], "points": [0, 1]}])
    with refused():
        validate(card, VISITS.assign(BUN=14), outcome="embolism", columns={"urea": "BUN"})


def test_validate_measures_those_whom_the_card_is_for(tmp_path, snapshot):
    results = validate(WELLS, VISITS.drop(columns="temp"), outcome="embolism", out=tmp_path / "out")
    auroc = results.metrics.query("model == 'scorecard' and metric == 'auroc'").iloc[0]
    assert auroc["n"] == len(ADULTS)
    assert auroc["estimate"] == pytest.approx(roc_auc_score(ADULTS["embolism"], WELLS.total(ADULTS)))
    assert messages(results, "out_of_scope", "absent_input") == snapshot


@pytest.mark.parametrize("depth", ["slope", "points"])
def test_recalibration_keeps_signs_inputs_and_scope(depth, tmp_path):
    card = recalibrate(WELLS, VISITS, outcome="embolism", depth=depth, out=tmp_path / "out").card
    assert keeps_all_but_points(card)
    assert Scorecard.load(tmp_path / "out/card.json") == card
    assert card.risk(ADULTS).mean() == pytest.approx(ADULTS["embolism"].mean(), abs=0.015)
    assert card.item("other_diagnosis").points[1] < card.item("other_diagnosis").points[0] == 0
    assert monitor(card, VISITS, date="arrival", outcome="embolism").alerts.empty


def test_new_points_follow_an_expression_that_has_lost_its_meaning():
    visits = VISITS.assign(surgery=VISITS["surgery"].to_numpy()[::-1], bedridden="no")
    card = recalibrate(WELLS, visits, outcome="embolism", depth="points").card
    assert card.item("immobile").points[0] <= 0.5
    assert keeps_all_but_points(card)


def test_the_alert_rate_counts_danger_signs(tmp_path):
    drift = monitor(WELLS, VISITS, date="arrival", outcome="embolism", out=tmp_path / "out")
    first = drift.tables["periods"].iloc[0]
    explained = WELLS.explain(ADULTS[ADULTS["arrival"] < "2024-01-08"])
    assert first["alert_rate"] == pytest.approx(explained["alert"].mean())
    assert first["danger_sign_rate"] == pytest.approx((explained["danger_signs"] != "").mean())
    assert first["alert_rate"] > (explained["total"] >= 4.5).mean()
    assert drift.alerts.empty


@pytest.mark.parametrize(
    ("variable", "change", "expected"),
    [
        ("temp", lambda cells: cells * 1.8 + 32, {("temp", "unit")}),
        ("lactate", lambda cells: cells * np.nan, {("lactate", "missing")}),
        ("sbp", lambda cells: cells - 25, {("sbp", "mean"), ("shock", "band")}),
    ],
)
def test_the_inputs_of_signs_and_expressions_are_watched(variable, change, expected):
    later = VISITS["arrival"] >= "2024-01-29"
    visits = VISITS.assign(**{variable: VISITS[variable].mask(later, change(VISITS[variable]))})
    alerts = monitor(WELLS, visits, date="arrival", baseline=3).alerts
    assert set(zip(alerts["variable"], alerts["signal"], strict=True)) == expected


def test_news2_keeps_its_red_score_in_use():
    visits = simulate_visits(2000).rename(columns={"heart_rate": "Pulse"})
    card = recalibrate("news2", visits, outcome="admitted").card
    assert card.danger_signs == published("news2").card.danger_signs != ()
    periods = monitor("news2", visits, date="arrival", by="year").tables["periods"]
    assert (periods["alert_rate"] >= periods["danger_sign_rate"]).all()


def test_a_change_of_unit_is_named_for_a_published_score():
    visits = simulate_visits(2000)
    celsius = visits["temperature_c"]
    visits["temperature_c"] = celsius.mask(visits.index > 1400, celsius * 1.8 + 32)
    alerts = monitor("news2", visits, date="arrival", by="year").alerts
    assert set(alerts.query("variable == 'temp_c'")["signal"]) == {"unit"}


@pytest.fixture
def tune(tmp_path):
    """Tune through the file, after replacing each pattern in it."""

    def call(*replacements, card=WELLS):
        text = edits_text(card)
        for pattern, new in replacements:
            text, found = re.subn(pattern, new, text)
            assert found
        (tmp_path / "tune.toml").write_text(text, encoding="utf-8")
        return fine_tune(card, X, Y, tmp_path / "tune.toml")

    return call


SIGNS = r"(?m)^\[\[danger_sign\]\]\n(\w.*\n)+"


def test_the_file_for_a_clinician(snapshot):
    assert edits_text(WELLS).replace(WELLS.version, "VERSION") == snapshot


def test_an_unedited_file_keeps_everything_and_fits_the_risks(tune):
    card = tune().card
    assert keeps_all_but_points(card)
    assert (card.items, card.threshold, card.actions) == (WELLS.items, WELLS.threshold, WELLS.actions)
    totals = sm.add_constant(WELLS.total(ADULTS).to_numpy(float))
    expected = sm.Logit(ADULTS["embolism"].to_numpy(), totals).fit(disp=0).predict()
    assert card.risk(ADULTS).tolist() == pytest.approx(expected.tolist(), abs=1e-3)
    assert tune(card=card).card.version == card.version


def test_signs_are_added_moved_and_removed(tune, snapshot):
    tuned = tune(
        ("at_least = 131", "at_least = 140"),
        ('variable = "temp"\nat_most = 35', 'variable = "ACVPU"\nlevels = ["P", "U"]'),
    )
    assert tuned.card.items == WELLS.items
    assert "temp" not in tuned.card.all_inputs
    patient = {**X.iloc[0], "age": 40, "pulse": 135, "lactate": 1, "acvpu": "U"}
    assert tuned.card.explain(patient)["danger_signs"].item() == "Consciousness: P or U"
    assert messages(tuned, "sign_removed", "sign_added", "unseen_level") == snapshot


def test_deleting_every_sign_removes_them_but_an_older_file_leaves_them(tune):
    assert tune((SIGNS, "")).card.danger_signs == ()
    assert tune((SIGNS, ""), ("(?m)^(format|danger_action) = .*", "")).card.danger_signs == WELLS.danger_signs


def test_a_label_that_an_edit_made_untrue_is_queried(tune, snapshot):
    card = WELLS.replace(
        danger_signs=[*WELLS.danger_signs[1:], {"variable": "pulse", "above": 130, "label": "Over 130"}]
    )
    assert not messages(tune(card=card), "stale_label")
    assert messages(tune(("above = 130", "above = 150"), card=card), "stale_label") == snapshot


def test_signs_are_edited_from_python():
    low = {"variable": "sbp", "at_most": 90}
    card = fine_tune(WELLS, X, Y, danger_signs=[*WELLS.danger_signs, low]).card
    assert [sign.words for sign in card.signs[3:]] == ["sbp 90 mmHg or less"]
    assert fine_tune(WELLS, X, Y, danger_signs=[]).card.danger_signs == ()


def test_a_dropped_item_leaves_its_signs_and_an_added_one_takes_over_its_input():
    card = fine_tune(WELLS, X.drop(columns="temp"), Y, drop=["pulse"], cuts={"sbp": [100]}).card
    assert card.danger_signs == WELLS.danger_signs
    assert card.all_inputs["pulse"].accepted == (0, 350)
    assert (card.item("sbp").accepted, card.item("shock")) == (
        (0, 375),
        WELLS.item("shock").reading(card.all_inputs),
    )


def test_expressions_have_their_cut_offs_and_points_edited(tune):
    card = fine_tune(
        WELLS, X, Y, cuts={"shock": [0.7, 0.9], "history": [1]}, points={"immobile": [3, 0.5, 0]}
    ).card
    assert card.item("immobile").points == (3, 0.5, 0)
    assert (card.item("shock").cuts, card.item("history").cuts) == ((0.7, 0.9), (1,))
    assert card.item("shock").points == pytest.approx((0, 0, 2), abs=0.5)
    assert card.item("history").points == pytest.approx((0, 1), abs=0.5)
    assert card.item("other_diagnosis") == WELLS.item("other_diagnosis")
    tuned = tune((r'"haemoptysis", levels = \["yes"\]', '"age", at_least = 80'))
    assert tuned.table["edit"][1] == "history: conditions changed; points 0, 1, 2"
    assert "haemoptysis" not in tuned.card.all_inputs


def test_an_altered_published_score_loses_its_name():
    visits = simulate_visits(1500).rename(columns={"temperature_c": "temp_c"})
    news2 = published("news2").card
    table = visits[[name for name in news2.all_inputs if name in visits]]
    assert fine_tune(news2, table, visits["admitted"]).card.name == news2.name
    assert fine_tune(news2, table, visits["admitted"], drop=["temp_c"]).card.name == "NEWS2 (modified)"


MISTAKES = {
    "sign without a bound": ("at_least = 131\n", ""),
    "sign on an unknown column": ('variable = "temp"\nat_most', 'variable = "tmep"\nat_most'),
    "levels of a measurement": ("at_least = 131", 'levels = ["high"]'),
    "bound under an item": ('variable = "shock"', 'variable = "shock"\nat_most = 3'),
    "groups of a ratio": ('variable = "shock"', 'variable = "shock"\ngroups = [["a"]]'),
    "falling count": (r"points = \[0, 1, 2\]", "points = [0, 2, 1]"),
    "either-or without points": (r"points = \[1.5, 1.5, 0\]", ""),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_in_the_file_are_named(tune, mistake, refused):
    with refused():
        tune(MISTAKES[mistake])
