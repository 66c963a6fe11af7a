import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from autoscore import assign_points, bin_variables, check_data, parsimony, rank_variables
from autoscore.report.plots.style import to_svg
from tests.fit.reference import COHORT, RESULTS, TRAIN

ORDER = RESULTS["parsimony"]["order"]
X, DIED = TRAIN[ORDER], TRAIN["died"]
OUTCOMES = [
    DIED,
    TRAIN["severity"].astype(pd.CategoricalDtype([1, 2, 3], ordered=True)),
    TRAIN[["days", "event"]],
]


@pytest.mark.parametrize("method", ["forest", "permutation", "auroc"])
@pytest.mark.parametrize("y", OUTCOMES, ids=["binary", "ordinal", "survival"])
def test_every_ranking_finds_the_strong_variables(method, y):
    order = rank_variables(X, y, method=method).table["variable"].tolist()
    assert set(order[:2]) == {"age", "lactate"}
    assert order.index("sodium") > 2


def test_the_auroc_ranking_equals_scikit_learn():
    importance = rank_variables(X, DIED, method="auroc").table.set_index("variable")["importance"]
    assert importance["age"] == pytest.approx(roc_auc_score(DIED, X["age"]))
    assert importance["systolic"] == pytest.approx(roc_auc_score(DIED, -X["systolic"]))


def test_permutation_does_not_prefer_continuous_noise_to_a_true_flag():
    order = rank_variables(X, OUTCOMES[1], method="permutation").table["variable"].tolist()
    assert order.index("cancer") < order.index("sodium")


def test_binning_then_points_gives_rs_card():
    expected = RESULTS["default"]["items"]
    bins = bin_variables(X[list(expected)], DIED)
    assert bins.cuts == {name: item["cuts"] for name, item in expected.items() if "cuts" in item}
    assert set(bins.table.groupby("variable")["events"].sum()) == {DIED.sum()}
    points = assign_points(X[list(expected)], DIED, cuts=bins.cuts, groups=bins.groups)
    assert points.table.query("variable == 'age'")["points"].tolist()[:5] == expected["age"]["points"]


def test_the_classic_path_equals_r_and_the_suggestion_is_the_smallest_near_the_best():
    table = parsimony(
        COHORT[ORDER],
        COHORT["died"],
        methods="classic",
        variables=ORDER,
        validation=COHORT["split"] == "test",
    ).table
    assert_allclose(table["estimate"], RESULTS["parsimony"]["test_auroc"])
    assert table["variable"].tolist() == ORDER
    assert table.query("suggested")["n_variables"].tolist() == [3]


def test_variables_are_chosen_inside_the_folds_so_noise_scores_as_chance():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(400, 150)).round(2)).add_prefix("v")
    table = parsimony(noise, random.random(400) < 0.5, max_variables=5).table
    assert table["estimate"].max() < 0.57


@pytest.mark.parametrize("y", OUTCOMES, ids=["binary", "ordinal", "survival"])
def test_both_paths_rise_and_have_intervals(y):
    result = parsimony(X, y, max_variables=4, n_folds=3, references={"Boosting": 0.8})
    for _, path in result.table.groupby("method"):
        assert path["n_variables"].tolist() == [1, 2, 3, 4]
        assert path["estimate"].iloc[-1] > path["estimate"].iloc[0] + 0.03
        assert ((path["lower"] < path["estimate"]) & (path["estimate"] < path["upper"])).all()
        assert path["suggested"].sum() == 1
    legend = [text.get_text() for text in result.plot().axes[0].get_legend().get_texts()]
    assert legend[:3] == ["Boosting", "Optimized", "Classic"]


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    tables = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        tables.append(parsimony(X, DIED, max_variables=8).table)
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("step", [check_data, rank_variables, bin_variables, assign_points, parsimony])
def test_each_step_draws_on_given_axes_and_names_stay_text(step):
    result = step(X[["age", "cancer"]].rename(columns={"age": r"$\age$"}), DIED)
    figure = Figure()
    assert result.plot(figure.add_subplot()) is figure
    assert r"$\age$" in to_svg(result.plot())


def test_a_mistyped_option_is_refused():
    with pytest.raises(TypeError, match="evnt"):
        rank_variables(X, DIED, evnt=1)
