"""The main job: a table of patients in; a card, its evidence and their files out."""

import datetime
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from autoscore.card.errors import InputError
from autoscore.card.risk import ActionBand
from autoscore.data.dataset import Declarations
from autoscore.data.files.reading import read_table
from autoscore.data.outcomes import Kind
from autoscore.evaluate.results import Results
from autoscore.fit.settings import Method, Ranking, Shape
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.progress import Progress, silent
from autoscore.study.settings import KEYWORDS, Study
from autoscore.study.stages import FILES, read_study, run_study

Names = Sequence[str] | str
Day = datetime.date | str | int


def build(
    source: StrPath | pd.DataFrame,
    /,
    *,
    out: StrPath | None = None,
    outcome: str | None = None,
    event: Any = None,
    competing: Any = None,
    grades: Sequence[Any] | None = None,
    kind: Kind | None = None,
    follow_up: str | None = None,
    horizons: Sequence[float] | float | None = None,
    time_unit: str | None = None,
    outcome_label: str | None = None,
    data: StrPath | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    layout: StrPath | None = None,
    stage: Literal["triage", "ed", "ward"] | None = None,
    patient: str | None = None,
    date: str | None = None,
    day_first: bool | None = None,
    weight: str | None = None,
    ignore: Names | None = None,
    keep: Names | None = None,
    columns: Declarations | None = None,
    n_variables: int | None = None,
    method: Method | None = None,
    variables: Names | None = None,
    require: Names | None = None,
    exclude: Names | None = None,
    items: Mapping[str, Mapping[str, Any]] | None = None,
    cuts: Mapping[str, Sequence[float]] | None = None,
    groups: Mapping[str, Sequence[Sequence[Any]]] | None = None,
    points: Mapping[str, Sequence[int]] | None = None,
    missing_points: Mapping[str, int] | None = None,
    shapes: Mapping[str, Shape] | None = None,
    max_bands: int | None = None,
    max_points: int | None = None,
    max_score: int | None = None,
    preset: Literal["ward"] | None = None,
    bedside_rules: bool | None = None,
    checklist: bool | None = None,
    alternatives: int | None = None,
    ranking: Ranking | None = None,
    binning: Literal["quantiles", "kmeans"] | None = None,
    quantiles: Sequence[float] | None = None,
    threshold: Literal["corner", "youden"] | float | None = None,
    seed: int | None = None,
    name: str | None = None,
    population: str | None = None,
    actions: Sequence[ActionBand | Mapping[str, Any]] | None = None,
    tuned_card: StrPath | None = None,
    test_share: float | None = None,
    test_from: Sequence[Day] | Day | None = None,
    n_folds: int | None = None,
    bootstraps: int | None = None,
    parsimony: int | None = None,
    subgroups: Names | None = None,
    other_outcomes: Names | None = None,
    published: Names | None = None,
    comparators: Mapping[str, str | Sequence[str]] | None = None,
    models: Names | None = None,
    trials: int | None = None,
    isotonic: bool | None = None,
    shap: bool | None = None,
    news2_points: bool | None = None,
    feature_sets: Mapping[str, Sequence[str]] | None = None,
    lstm: bool | None = None,
    estimators: Sequence[Any] = (),
    scheduler: str | None = None,
    progress: Progress = silent,
    **keys: Any,
) -> Results:
    """Derive a card from a table, or as a study file says, and test it against its rivals.

    A setting that is None keeps its default, or its value in the study file.

    Parameters
    ----------
    source
        A table (pandas, polars or Arrow), its file, or a study.toml.
    out
        A folder for the card, the report and the rest. Without it nothing is written.
    outcome, outcome_label
        The column to predict, and its name on the card.
    event
        The value or values that count as the event. Not needed for 1, true or yes.
    competing
        For time to event, the value or values that rule the event out, such as death.
    grades, kind
        For a graded outcome, the grades from the best to the worst. Numbers that rise with severity need
        only the kind "ordinal".
    follow_up, horizons, time_unit
        For time to event: the column of follow-up times, the times at which to give the risk, and their unit.
    data
        With a study file, another table to run it on.
    sheet, encoding, decimal
        How to read the file. See `read_table`.
    layout, stage
        With a layout, the source is a folder of raw hospital tables, read as they stand at this stage.
    patient
        The column that identifies patients, so that none is both fitted and tested. It is found unasked
        where rows repeat; "none" says that no patient returns.
    date, day_first
        A column of dates, which makes the latest rows the test rows; and how to read 01/02/2024.
    weight
        A column of sample weights, for fitting.
    ignore, keep
        Columns to leave out of everything; and ones to consider although they would be held out.
    columns
        Per column: its `kind`, `label`, `unit`, `vital`, `accepted` range or `level_labels`.
    n_variables, variables, require, exclude
        The most items (6); exactly these items; items that must be on the card; and ones that must not,
        though rivals may use them.
    method, bedside_rules, checklist, ranking, binning, quantiles, alternatives, threshold
        How the card is derived. See `AutoScore`.
    items
        Items beyond one column, such as a ratio. See `AutoScore`.
    cuts, groups, points, missing_points, shapes, max_bands, max_points, max_score, preset
        The constraints on its items. See `AutoScore`.
    seed
        The seed of the split and of every fit (0).
    name, population, actions
        The card's title, who it is for, and its bands of totals with what to do in each.
    tuned_card
        The file of a card to test, in place of deriving one.
    test_share, test_from, n_folds
        The share of patients to hold out (0.2), or the first day of each test period; and the folds of
        cross-validation within the development rows (5).
    bootstraps, scheduler
        How often to repeat the whole derivation (200 where test events are few, else 0); and the address
        of a Dask scheduler to do it on.
    parsimony
        The most variables on the parsimony plot (12); 0 for no plot.
    subgroups, other_outcomes
        Columns to compare groups by; and other yes/no outcomes to test the card against.
    published
        The published scores to compare with. By default, all that the table allows.
    comparators
        Per column to compare with: whether "higher" or "lower" is sicker, or its levels from the least sick.
    models, estimators, lstm
        The black boxes to compare with: by name, as scikit-learn classifiers, and the LSTM, which needs a
        layout.
    trials, isotonic, shap
        Optuna trials for each black box; isotonic calibration of each; and SHAP values of a boosted one.
    news2_points, feature_sets
        Refit the black boxes with vital signs as NEWS2 points; and the first on growing sets of columns.
    progress
        Called as each step starts, with its words, which also carry `stage`, `done` and `total`. If it
        raises `Cancelled` the build stops, and no file is written or replaced.
    **keys
        The study file's own names for three of the above: `variable`, `label` and `events`.

    Returns
    -------
    Results
        The `card`, its `metrics` and `tables`, the `verdict` and the `concerns`.
    """
    settings = {key: value for key, value in locals().items() if key in KEYWORDS} | keys
    path = Path(source) if isinstance(source, str | PathLike) else None
    table = None if path else read_table(source)
    study, untouched = _study(path, settings, out)
    with nullcontext() if out is None else output_folder(out, "build", FILES, untouched=untouched) as draft:
        return run_study(
            study,
            read_study(study, table, progress=progress),
            draft=draft,
            destination=out or "",
            estimators=estimators,
            scheduler=scheduler,
            progress=progress,
        )


def _study(source: Path | None, settings: dict[str, Any], out: StrPath | None) -> tuple[Study, list[str]]:
    """Return the study to run, and the files in `out` to leave alone: its own study.toml, if unchanged."""
    if source is None or source.suffix.lower() != ".toml":
        if settings["data"]:
            raise InputError("Two tables are given. `data` goes only with a study file.")
        return Study.of(settings | {"data": source}), []
    saved = Study.load(source)
    study = Study.of(settings, saved)
    if study.tuned_card and study.card != saved.card:
        raise InputError(f"{source} tests a tuned card. Remove its `tuned_card` line to derive a new one.")
    in_place = out is not None and source.resolve() == Path(out, "study.toml").resolve()
    return study, ["study.toml"] if in_place and study == saved else []
