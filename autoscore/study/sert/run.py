"""SERT: from a hospital's raw tables to a card for each stage and outcome."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoscore.baselines.extras import need
from autoscore.card.errors import Finding, InputError
from autoscore.cohort.layout import SHIPPED
from autoscore.data.files.writing import write_csv
from autoscore.export.calculator import StageCards, calculator
from autoscore.export.paper import paper_card
from autoscore.report.sert import SertResults, index_page
from autoscore.study.cohort import ARRIVAL, PATIENT, build_cohort
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.progress import Progress, StudyStage, announcer, silent
from autoscore.study.sert.cards import TRIAGE, Designer, Destination, make_cards
from autoscore.study.sert.plan import Plan
from autoscore.study.settings import Study

FILES = ("index.html", "cards.pdf", "calculator.html", "metrics.csv", "flow.csv", "variables.csv")


def sert(
    folder: StrPath,
    /,
    *,
    layout: StrPath,
    out: StrPath | None = None,
    test_from: Sequence[datetime.date | str] | None = None,
    triage_levels: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    lstm: bool = False,
    n_variables: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> SertResults:
    """Derive and test a card for each stage and outcome of SERT, from a hospital's raw tables.

    Parameters
    ----------
    folder
        The folder of raw tables.
    layout
        "mimic-iv-ed", "simulated" or a layout file.
    out
        A folder for each card's build, with a page that shows them all.
    test_from
        The first day of each test period. By default, the last two years are the periods.
    triage_levels
        The triage classes from the most urgent. Not needed if they are numbered from 1.
    models
        The black boxes to compare with, as in `build`.
    lstm
        Also train an LSTM on each visit's vital signs.
    n_variables
        The most items on a card.
    seed
        The seed of every random choice.
    progress
        Called as each step starts, as in `build`.

    Returns
    -------
    SertResults
        The `cards`, their `metrics` and the `concerns`.
    """
    settings: dict[str, Any] = {
        "test_from": test_from,
        "models": models,
        "n_variables": n_variables,
        "seed": seed,
    }
    if triage_levels:
        settings["comparators"] = {TRIAGE: [str(level) for level in reversed(triage_levels)]}
    study = sert_study(folder, layout, lstm=lstm or None, **settings)
    if out is None:
        return run_sert(study, None, progress)
    with output_folder(out, "sert", FILES) as draft:
        return run_sert(study, Destination(draft, Path(out)), progress)


def sert_study(folder: StrPath, layout: StrPath, **settings: Any) -> Study:
    """Return what the cards' studies share, checked before any table is read."""
    layout = layout if str(layout) in SHIPPED or not Path(layout).exists() else Path(layout).absolute()
    shared = {
        "data": str(Path(folder).absolute()),
        "layout": str(layout),
        "outcome": "each",
        "patient": PATIENT,
        "date": ARRIVAL,
        "bootstraps": 0,
    }
    study = Study.of(shared | settings)
    study.rivals.check(study.outcome.stated)
    if study.lstm:
        need("torch", "lstm")
    return study


def run_sert(
    study: Study, to: Destination | None, progress: Progress, *, tables: StrPath = ""
) -> SertResults:
    """Make every card. `tables` is where the raw tables are for now, if not where the study says."""
    with build_cohort(tables or study.data, study.layout, progress=progress) as cohort:
        designer = Designer(Plan.load(), study, cohort, progress)
        tasks, variables = designer.tasks(), cohort.variables(cohort.stages[-1])
    # The database is closed first, as it takes more memory than all the stages' rows.
    cards = make_cards(tasks, to, progress)
    decisions = (each for card in cards if card.results for each in card.results.findings if each.reversed_by)
    findings = (*decisions, *designer.findings, *cohort.findings)
    results = SertResults(cohort.layout.name, designer.split, cards, cohort.flow, variables, findings)
    if to:
        announcer(progress, StudyStage.REPORT)("Writing the index, the printable set and the calculator")
        return write_set(to.draft, results)
    return results


def write_set(folder: Path, results: SertResults) -> SertResults:
    """Write what shows the cards together. Returns the results as reported."""
    folder.mkdir(exist_ok=True)
    left_out = (
        Finding(
            "not_offered",
            "",
            f"{each.title} is left out of the printable set and the calculator. {each.warning}",
            True,
        )
        for each in results.built.values()
        if each.warning
    )
    results = replace(results, findings=(*left_out, *results.findings))
    stages = [
        StageCards(title, cards)
        for title, members in results.stages.items()
        if (cards := [each.offered for each in members if each.offered])
    ]
    if stages:
        page = calculator(stages, title=results.title)
        (folder / "calculator.html").write_bytes(page.encode())
        try:
            (folder / "cards.pdf").write_bytes(paper_card([card for stage in stages for card in stage.cards]))
        except InputError as error:
            unprinted = Finding("no_paper", "", f"cards.pdf was not written. {error}", concern=True)
            results = replace(results, findings=(*results.findings, unprinted))
    for name in ("metrics", "flow", "variables"):
        write_csv(getattr(results, name), folder / f"{name}.csv")
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    (folder / "index.html").write_bytes(index_page(results, files).encode())
    return results
