"""SERT: from a hospital's raw tables to a card for each stage and outcome."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoscore.baselines.extras import need
from autoscore.card.errors import InputError
from autoscore.data.findings import Finding
from autoscore.data.writing import write_csv
from autoscore.export.calculator import Stage, calculator
from autoscore.export.paper import paper_card
from autoscore.export.sert import SertCard, SertResults, index_page
from autoscore.study.build import write_build
from autoscore.study.cohort import build_cohort
from autoscore.study.development import develop
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.preparation import prepare
from autoscore.study.progress import Progress, silent
from autoscore.study.sert_plan import (
    Plan,
    StagePlan,
    check_periods,
    later_periods,
    split_in_words,
    too_few,
    triage_order,
)
from autoscore.study.sert_stages import ARRIVAL, PATIENT, StageTable
from autoscore.study.settings import Study

if TYPE_CHECKING:
    from autoscore.cohort.cohort import Cohort

FILES = ("index.html", "cards.pdf", "calculator.html", "metrics.csv", "flow.csv", "variables.csv")
TRIAGE = "triage_level"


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
    """Derive and test a card for each stage and outcome of SERT, from the raw tables in `folder`.

    `test_from` gives the first day of each test period, and `triage_levels` the triage classes from the most
    urgent. With `out`, each card's build is written there, with a page that shows them all.
    """
    settings = {"test_from": test_from, "models": models, "n_variables": n_variables, "seed": seed}
    if triage_levels:
        settings["comparators"] = {TRIAGE: [str(level) for level in reversed(triage_levels)]}
    study = sert_study(folder, layout, lstm=lstm or None, **settings)
    if out is None:
        return run_sert(study, None, progress)
    with output_folder(out, "sert", FILES) as draft:
        return run_sert(study, Destination(draft, Path(out)), progress)


def sert_study(folder: StrPath, layout: StrPath, **settings: Any) -> Study:
    """Return what the cards' studies share, checked before any table is read."""
    shared = {"data": str(folder), "layout": str(layout), "outcome": "each in turn", "patient": PATIENT}
    study = Study.of(shared | {"date": ARRIVAL, "bootstraps": 0} | settings)
    study.rivals.check(study.outcome.stated)
    if study.lstm:
        need("torch", "lstm")
    return study


@dataclass(frozen=True)
class Destination:
    """The folder to write in, and the one that it will become."""

    draft: Path
    final: Path


def run_sert(
    study: Study, to: Destination | None, progress: Progress, *, tables: StrPath = ""
) -> SertResults:
    """Make every card. `tables` is where the raw tables are for now, if not where the study says."""
    with build_cohort(tables or study.data, study.layout, progress=progress) as cohort:
        job = _Job(Plan.load(), study, cohort, to, progress)
        cards = tuple(card for stage in job.plan.stages for card in job.stage_cards(stage))
        results = SertResults(
            hospital=cohort.layout.name,
            split=job.split,
            cards=cards,
            flow=cohort.flow,
            variables=cohort.variables(cohort.stages[-1]),
            findings=(*job.findings, *cohort.findings),
        )
    if to:
        progress("Writing the index, the printable set and the calculator")
        return _write_set(to.draft, results)
    return results


class _Job:
    """Makes the cards stage by stage, holding one stage's rows at a time."""

    def __init__(
        self, plan: Plan, study: Study, cohort: "Cohort", to: Destination | None, progress: Progress
    ) -> None:
        self.plan, self.study, self.cohort, self.to, self.progress = plan, study, cohort, to, progress
        self.findings: list[Finding] = []
        self.split = ""

    def stage_cards(self, stage: StagePlan) -> Iterator[SertCard]:
        rows = None
        if stage.stage in self.cohort.stages:
            self.progress(f"{stage.name}: gathering what is known {stage.moment}")
            rows = StageTable.of(self.cohort, stage.stage, lstm=bool(self.study.lstm))
            if not self.split:  # The first stage has every visit, and settles these for all.
                self._choose_periods(rows)
                self._order_triage(rows)
        for outcome in stage.outcomes:
            card = SertCard(stage.stage, stage.title, outcome, self.plan.outcomes[outcome])
            if rows is None:
                yield replace(card, skipped="The tables, or their layout, do not reach this stage.")
            elif card.column not in rows.table:
                yield replace(card, skipped="The tables, or their layout, do not show this outcome.")
            else:
                yield self._card(card, stage, rows)

    def _choose_periods(self, rows: StageTable) -> None:
        starts = self.study.split.test_from
        if starts and not rows.date:
            raise InputError("These tables have no true dates or periods to split by. Leave out --test-from.")
        if rows.date:
            check_periods(starts, rows.table[rows.date])
            starts = tuple(sorted(set(starts))) or later_periods(rows.table[rows.date])
        split = self.study.split.replace(test_from=starts)
        self.study = self.study.replace(split=split, date=rows.date if starts else None)
        self.split = split_in_words(self.study)

    def _order_triage(self, rows: StageTable) -> None:
        """The triage class is a rival, and never a predictor."""
        if TRIAGE not in rows.table and self.study.rivals.columns:
            raise InputError("The layout names no `triage_level`. Add it, or leave out --triage-level.")
        if self.study.rivals.columns:
            return
        if TRIAGE in rows.table and (order := triage_order(rows.table[TRIAGE])):
            self.study = self.study.replace(rivals=self.study.rivals.replace(columns={TRIAGE: order}))
            return
        why = "the tables do not record it."
        if TRIAGE in rows.table:
            self.study = self.study.replace(ignore=[TRIAGE])
            if rows.table[TRIAGE].notna().any():
                why = "its order is not known. List the classes, the most urgent first, with --triage-level."
        self.findings.append(Finding("no_triage", TRIAGE, f"The triage class is not compared: {why}", True))

    def _card(self, card: SertCard, stage: StagePlan, rows: StageTable) -> SertCard:
        outcomes = rows.table[card.column]
        card = replace(card, visits=int(outcomes.count()), events=int(outcomes.sum()))
        study = self._study(card, stage, rows)
        if reason := too_few(self.plan, study, rows.table):
            return replace(card, skipped=reason)
        self.progress(f"{stage.name}: deriving and testing the card for {card.label}")
        prepared = prepare(study, rows)
        results = develop(prepared)
        if self.to:
            folder, destination = self.to.draft / card.folder, self.to.final / card.folder
            results = write_build(folder, prepared.study, results, destination=destination)
        return replace(card, results=results)

    def _study(self, card: SertCard, stage: StagePlan, rows: StageTable) -> Study:
        layout = self.cohort.layout
        ages = f", aged {layout.minimum_age} or over" if layout.minimum_age and "age" in rows.table else ""
        settings = {
            "stage": stage.stage,
            "name": f"{stage.name}: {card.label}",
            "population": stage.population + ages + (f" ({layout.name})" if layout.name else ""),
            "outcome": card.column,
            "outcome_label": card.label,
            "exclude": self.plan.kept_off_cards(list(rows.table)),
        }
        return Study.of(settings, self.study)


def _write_set(folder: Path, results: SertResults) -> SertResults:
    """Write what shows the cards together. Returns the results as reported."""
    folder.mkdir(exist_ok=True)
    stages = [
        Stage(title, cards)
        for title, members in results.stages.items()
        if (cards := [each.card for each in members if each.card])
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
