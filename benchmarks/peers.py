"""The other tools, in an environment of their own. `ask` runs this file there, so it imports nothing of ours."""

import json
import pickle
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import numpy as np
import pandas as pd

ENVIRONMENT = Path(__file__).with_name(".peers")
PACKAGES = ["imodels==3.0.4", "six", "numba", "optbinning==1.0.0", "lightgbm"]


def ask(job: str, predictors: pd.DataFrame, event: "pd.Series[int]", fold: "pd.Series[int] | None" = None):
    """Return a peer's scores for each fold's rows, or with the job "seconds" imodels' best time."""
    python = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not (ready := ENVIRONMENT / "installed.txt").exists() or ready.read_text() != " ".join(PACKAGES):
        venv.create(ENVIRONMENT, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        ready.write_text(" ".join(PACKAGES))
    # Plain arrays, as the two environments may hold different versions of pandas.
    columns = {name: column.to_numpy() for name, column in predictors.items()}
    with tempfile.TemporaryDirectory() as folder:
        task, answer = Path(folder, "task"), Path(folder, "answer")
        task.write_bytes(pickle.dumps((columns, event.to_numpy(), None if fold is None else fold.to_numpy())))
        done = subprocess.run(
            [python, "-P", __file__, job, task, answer], capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(f"{job} failed:\n{done.stderr[-2000:]}")
        return json.loads(answer.read_text())


def imodels(train, event, test):
    """The largest number of terms that stays within six variables."""
    from imodels import FastRiskScoreClassifier

    best = None
    names = sorted(train.columns, key=len, reverse=True)
    for terms in range(6, 21):
        model = FastRiskScoreClassifier(k=terms, n_thresholds=19).fit(train, event)
        if len({next(name for name in names if name in term) for term in model.points_}) <= 6:
            best, lines = model, len(model.points_)
        elif terms > lines + 1:
            break
    return best.predict_proba(test)[:, 1], lines


def optbinning(train, event, test):
    """The top six by information value, in five bins, rounded to 0-100."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    text = [name for name in train if train[name].dtype.kind not in "if"]
    train, test = (table.astype(dict.fromkeys(text, object)) for table in (train, test))
    top = {"iv": {"strategy": "highest", "top": 6}}
    bins = BinningProcess(list(train), categorical_variables=text, max_n_bins=5, selection_criteria=top)
    scale = {"scaling_method": "min_max", "scaling_method_params": {"min": 0, "max": 100}}
    card = Scorecard(bins, LogisticRegression(), **scale, rounding=True, reverse_scorecard=True)
    card.fit(train, event, metric_missing="empirical")
    table = card.table(style="detailed").query("Count > 0")
    lines = (table["Points"] > table.groupby("Variable")["Points"].transform("min")).sum()
    return card.score(test), int(lines)


def boosting(train, event, test):
    """LightGBM on every column, with its rounds chosen by inner cross-validation."""
    import lightgbm

    kinds = {
        name: pd.CategoricalDtype(train[name].dropna().unique())
        for name in train
        if train[name].dtype.kind == "O"
    }
    train, test = train.astype(kinds), test.astype(kinds)
    settings = {
        "objective": "binary",
        "num_leaves": 10,
        "learning_rate": 0.03,
        "verbose": -1,
        "num_threads": 1,
    }
    settings |= {"feature_fraction": 0.5, "min_data_in_leaf": 40}
    stop = lightgbm.early_stopping(50, verbose=False)
    losses = lightgbm.cv(settings, lightgbm.Dataset(train, event), 1500, nfold=3, callbacks=[stop])
    rounds = len(next(iter(losses.values())))
    return lightgbm.train(settings, lightgbm.Dataset(train, event), rounds).predict(test), 0


def _answer(job, predictors, event, fold):
    if job == "seconds":
        from imodels import FastRiskScoreClassifier

        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            FastRiskScoreClassifier(k=10, n_thresholds=19).fit(predictors, event)
            seconds.append(time.perf_counter() - start)
        return min(seconds)
    peer = {"imodels": imodels, "optbinning": optbinning, "boosting": boosting}[job]
    fits = (peer(predictors[fold != at], event[fold != at], predictors[fold == at]) for at in np.unique(fold))
    return [(np.asarray(scores, float).tolist(), lines) for scores, lines in fits]


if __name__ == "__main__":
    columns, *rest = pickle.loads(Path(sys.argv[2]).read_bytes())
    Path(sys.argv[3]).write_text(json.dumps(_answer(sys.argv[1], pd.DataFrame(columns), *rest)))
