"""The optimized search's accuracy on real tables: fit on three folds, score the fourth, and average."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

from autoscore import AutoScore, OrdinalAutoScore, SurvivalAutoScore
from autoscore.card.risk import Outcome
from autoscore.data.outcomes import Ordinal, Survival
from autoscore.evaluate.discrimination import discrimination
from benchmarks import peers
from benchmarks.timing import real_table

TASKS = [
    ("nhamcs_2010", "admitted"),
    ("nhamcs_2010", "critical"),
    ("ktas", "admitted"),
    ("physionet2012", "hospital_death"),
    ("sepsis2019", "sepsis"),
    ("ist", "death_6m"),
    ("diabetes130", "readmitted_30d"),
]
FURTHER_TASKS = [("nhamcs_2015_2020", "icu_admission"), ("nhamcs_2010", "died"), ("ist", "death_14d")]
SETTINGS = {
    "six": {},
    "free": {"bedside_rules": False},
    "checklist": {"checklist": True},
    "four": {"n_variables": 4},
    "ten": {"n_variables": 10},
    "ward": {"preset": "ward"},
}


class Task(NamedTuple):
    name: str
    predictors: pd.DataFrame
    event: "pd.Series[int]"
    fold: "pd.Series[int]"


def tasks(names: list[tuple[str, str]]) -> Iterator[Task]:
    for source, outcome in names:
        table, entry = real_table(source)
        yield Task(f"{source} {outcome}", table[entry["predictors"]], table[outcome], table["fold"])


def ours(task: Task, **settings: object) -> "pd.Series[float]":
    """Return the mean test AUROC, bands that carry points, and calibration slope."""
    figures = []
    for fold in range(4):
        test = task.fold == fold
        model = AutoScore(**settings).fit(task.predictors[~test], task.event[~test])
        risk = model.predict_proba(task.predictors[test])[:, 1]
        slope = (
            sm.Logit(task.event[test].to_numpy(), sm.add_constant(np.log(risk / (1 - risk))))
            .fit(disp=0)
            .params[1]
        )
        lines = sum(points > 0 for item in model.card_.items for points in item.band_points)
        figures.append((roc_auc_score(task.event[test], risk), lines, slope))
    return pd.Series(np.mean(figures, axis=0), ["AUROC", "lines", "slope"])


def theirs(task: Task, peer: str) -> "pd.Series[float]":
    answers = enumerate(peers.ask(peer, task.predictors, task.event, task.fold))
    figures = [
        (roc_auc_score(task.event[task.fold == fold], scores), lines) for fold, (scores, lines) in answers
    ]
    return pd.Series(np.mean(figures, axis=0), ["AUROC", "lines"])


def show(rows: dict[str, dict[str, "pd.Series[float]"]]) -> None:
    """Print each task's AUROC by model, then the means of every figure."""
    figures = pd.concat({task: pd.DataFrame(models) for task, models in rows.items()})
    means = figures.groupby(level=1, sort=False).mean().rename("mean {}".format)
    print(
        pd.concat([figures.xs("AUROC", level=1), means]).round(4).to_string(na_rep=""), end="\n\n", flush=True
    )


def accuracy() -> None:
    for names in (TASKS, FURTHER_TASKS):
        show(
            {
                task.name: {name: ours(task, **each) for name, each in SETTINGS.items()}
                for task in tasks(names)
            }
        )


def against_peers() -> None:
    rivals = ("imodels", "optbinning", "boosting")
    show(
        {
            task.name: {"ours": ours(task)} | {peer: theirs(task, peer) for peer in rivals}
            for task in tasks(TASKS)
        }
    )


def other_outcomes() -> None:
    """Compare six-variable cards by mean AUROC over the grades, or Harrell's C."""
    for source, outcome, grades in [
        ("ist", ["status_6m"], [1, 2, 3, 4]),
        ("nhamcs_2010", ["triage_level"], [5, 4, 3, 2, 1]),
        ("ist", ["follow_up_days", "death"], None),
    ]:
        table, entry = real_table(source)
        table = table.dropna(subset=outcome)
        predictors, first = table[entry["predictors"]], table[outcome[0]]
        if grades:
            codes = first.map(grades.index).to_numpy(np.int8)
            observed = Ordinal(codes, Outcome(kind="ordinal", grades=tuple(map(str, grades))))
            estimator, y = OrdinalAutoScore(), pd.Series(codes)
        else:
            died = table[outcome[1]].to_numpy() == 1
            observed = Survival(first.to_numpy(float), died, Outcome(kind="survival", horizons=(180,)))
            estimator, y = SurvivalAutoScore(), table[outcome]
        for method in ("optimized", "classic"):
            figures = []
            for fold in range(4):
                test = (table["fold"] == fold).to_numpy()
                card = (
                    estimator.set_params(method=method, n_variables=6).fit(predictors[~test], y[~test]).card_
                )
                figures.append(discrimination(observed.take(test), card.tally(predictors[test]).sums))
            print(f"{source} {outcome[0]}, {method}: {np.mean(figures):.4f}", flush=True)
