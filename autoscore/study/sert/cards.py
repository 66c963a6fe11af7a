"""The study behind each SERT card, and the making of the cards."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from joblib import Parallel, delayed, parallel_config

from autoscore.baselines.comparators import column_prediction
from autoscore.card.errors import Finding, InputError
from autoscore.data.splits import Positions
from autoscore.data.vitals import measurement_named
from autoscore.regression.parallel import n_threads
from autoscore.report.sert import SertCard
from autoscore.study.cohort import StudyTable
from autoscore.study.progress import Progress, StudyStage, announcer
from autoscore.study.sert import plan as planning
from autoscore.study.sert.plan import Plan, StagePlan
from autoscore.study.settings import Study
from autoscore.study.stages import run_study

if TYPE_CHECKING:
    from autoscore.cohort.cohort import Cohort

TRIAGE = "triage_level"

# With fewer visits a card keeps only one core busy, and each process can afford its own copy of the rows.
_MOST_VISITS_COPIED = 100_000
_MOST_WORKERS = 4


class Destination(NamedTuple):
    """The folder to write in, and the one that it will become."""

    draft: Path
    final: Path

    def within(self, folder: str) -> Self:
        """Return a subfolder, named so that a process with another working folder finds it."""
        return type(self)(*(each.absolute() / folder for each in self))


@dataclass(frozen=True, eq=False)
class Task:
    """A card to make, with its study and its stage's rows. One that is skipped has neither."""

    card: SertCard
    study: Study | None = None
    rows: StudyTable | None = None


def make_cards(tasks: deque[Task], to: Destination | None, progress: Progress) -> tuple[SertCard, ...]:
    """Build each card, side by side in a small hospital. `tasks` is emptied, to free each stage's rows."""
    sizes = [len(task.rows.table) for task in tasks if task.rows]
    small = max(sizes, default=0) <= _MOST_VISITS_COPIED
    workers = min(n_threads(), _MOST_WORKERS, len(sizes)) if small else 1
    places = [to and to.within(task.card.folder) for task in tasks]
    announce = announcer(progress, StudyStage.DERIVE)
    announce(f"Deriving and testing {len(sizes)} card(s)", 0, len(sizes))
    calls = (delayed(_make)(tasks.popleft(), place) for place in places)
    cards = []
    # Without `max_nbytes=None`, joblib would pass patients' rows through temporary files.
    # Closing stops a cancelled job's workers before their folders are removed.
    with (
        parallel_config("loky", n_jobs=max(workers, 1), inner_max_num_threads=1, max_nbytes=None),
        closing(Parallel(return_as="generator", batch_size=1)(calls)) as made,
    ):
        for card in made:
            cards.append(card)
            if card.results:
                done = sum(each.results is not None for each in cards)
                announce(f"Made {card.results.title}", done, len(sizes))
    return tuple(cards)


def _make(task: Task, to: Destination | None) -> SertCard:
    if task.study is None or task.rows is None:
        return task.card
    draft, destination = to or (None, "")
    results = run_study(task.study, task.rows, draft=draft, destination=destination)
    return replace(task.card, results=results)


class Designer:
    """Draws up each card's study. After `tasks`, `split` and `findings` say what was settled."""

    def __init__(self, plan: Plan, study: Study, cohort: "Cohort", progress: Progress) -> None:
        self.plan, self.study, self.cohort = plan, study, cohort
        self.announce = announcer(progress, StudyStage.READ)
        self.findings: list[Finding] = []
        self.split = ""

    def tasks(self) -> deque[Task]:
        return deque(task for stage in self.plan.stages for task in self._stage_tasks(stage))

    def _stage_tasks(self, stage: StagePlan) -> Iterator[Task]:
        rows = None
        if stage.stage in self.cohort.stages:
            self.announce(f"{stage.title}: gathering what is known")
            rows = StudyTable.of(self.cohort, stage.stage, lstm=bool(self.study.lstm))
            if not self.split:  # The first stage has every visit, and settles these for all.
                self._choose_periods(rows)
                self._order_triage(rows)
        for outcome in stage.outcomes:
            card = SertCard(stage.stage, stage.title, outcome, self.plan.outcomes[outcome])
            if rows is None or card.column not in rows.table:
                lacking = "reach this stage" if rows is None else "show this outcome"
                yield Task(replace(card, skipped=f"The tables, or their layout, do not {lacking}."))
                continue
            outcomes, study = rows.table[card.column], self._study(card, stage, rows)
            card = replace(card, visits=int(outcomes.count()), events=int(outcomes.sum()))
            found = planning.development_rows(self.plan, study, rows.table)
            if isinstance(found, str):
                yield Task(replace(card, skipped=found))
            else:
                yield Task(card, Study.of({"exclude": self._kept_off(rows, found)}, study), rows)

    def _kept_off(self, rows: StudyTable, development: Positions) -> list[str]:
        barred = self.plan.kept_off_cards(list(rows.table.columns))
        declared = rows.dictionary.declared.items()
        held = {name: each.holds or measurement_named(name, each.label or "") for name, each in declared}
        held = {name: key for name, key in held.items() if key and name not in barred}
        return [*barred, *planning.superseded(rows.table, held, development)]

    def _choose_periods(self, rows: StudyTable) -> None:
        starts = self.study.split.test_from
        if starts and not rows.date:
            raise InputError("These tables have no true dates or periods to split by. Leave out `test_from`.")
        if rows.date:
            planning.check_periods(starts, rows.table[rows.date])
            starts = tuple(sorted(set(starts))) or planning.later_periods(rows.table[rows.date])
        split = self.study.split.replace(test_from=starts)
        self.study = self.study.replace(split=split, date=rows.date if starts else None)
        self.split = planning.split_in_words(self.study)

    def _order_triage(self, rows: StudyTable) -> None:
        """The triage class is a rival, and never a predictor."""
        if TRIAGE not in rows.table and self.study.rivals.columns:
            raise InputError("The layout names no `triage_level`. Add it, or leave out `triage_levels`.")
        if given := self.study.rivals.columns.get(TRIAGE):
            # This refuses an unlisted class before any card is fitted.
            column_prediction(rows.table, TRIAGE, given)
            return
        if TRIAGE in rows.table and (order := planning.triage_order(rows.table[TRIAGE])):
            self.study = self.study.replace(rivals=self.study.rivals.replace(columns={TRIAGE: order}))
            return
        why = "the tables do not record it."
        if TRIAGE in rows.table:
            self.study = self.study.replace(ignore=[TRIAGE])
            if rows.table[TRIAGE].notna().any():
                why = "its order is not known. List the classes, the most urgent first, with `triage_levels`."
        self.findings.append(Finding("no_triage", TRIAGE, f"The triage class is not compared: {why}", True))

    def _study(self, card: SertCard, stage: StagePlan, rows: StudyTable) -> Study:
        layout = self.cohort.layout
        ages = f", aged {layout.minimum_age} or over" if layout.minimum_age and "age" in rows.table else ""
        settings = {
            "stage": stage.stage,
            "name": f"{stage.name}: {card.label}",
            "population": stage.population + ages + (f" ({layout.name})" if layout.name else ""),
            "outcome": card.column,
            "outcome_label": card.label,
        }
        return Study.of(settings, self.study)
