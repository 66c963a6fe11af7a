"""A hospital's linked tables, from which each stage's rows are drawn on request."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.errors import Finding, InputError, listing
from autoscore.cohort.database import Database, listed, quoted
from autoscore.cohort.dictionary import COLUMNS, declarations
from autoscore.cohort.events import add_treatments, link_events
from autoscore.cohort.extract import Extract, Moment, Variable, joined, select
from autoscore.cohort.history import add_comorbidity, add_past_use
from autoscore.cohort.layout import Layout
from autoscore.cohort.measurements import link_measurements
from autoscore.cohort.outcomes import derive_outcomes, observation_sets
from autoscore.cohort.presentation import add_ed_times, add_identity, add_presentation
from autoscore.cohort.stage import Sequences, StageRows, add_summaries, observation_sequences
from autoscore.cohort.visits import link_visits
from autoscore.data.files.writing import inert

STAGES: tuple[Moment, ...] = ("triage", "ed", "ward")
_NEEDS = {
    "ed": "the visits' `disposition` or `admission`, and their `decision` or `departure`",
    "ward": "[admissions]",
}
# No variable has a space in its name, so this keeps the latest vital signs apart from the predictors.
_LATEST = "latest "


class Cohort:
    """Linked and cleaned visits. Close it, or use `with`, to free its memory and temporary files.

    Where a `stage` is asked for, it is "triage", "ed" (the ED decision) or "ward" (24 hours into the admission).
    Tables may also be of "all" (every visit and variable) or "observations" (one row per set of vital signs).
    """

    def __init__(
        self,
        folder: Path,
        layout: Layout,
        *,
        outcomes: Iterable[str],
        progress: Callable[[str], None],
        triage_only: bool = False,
    ) -> None:
        self.layout = layout
        self._extract = Extract(folder, layout, Database(), triage_only)
        self._sets: tuple[list[Variable], str] | None = None
        try:
            with self._extract.database.in_any_order():
                self._link(progress)
            self._outcomes = derive_outcomes(self._extract, outcomes)
        except BaseException:
            self.close()
            raise

    def _link(self, progress: Callable[[str], None]) -> None:
        extract = self._extract
        progress("Linking visits, patients and admissions")
        link_visits(extract)
        add_identity(extract)
        add_presentation(extract)
        progress("Reading vital signs and results")
        self._measured = link_measurements(extract)
        for stage in STAGES:
            add_summaries(extract, self._measured, stage)
        progress("Reading moves, treatments and diagnoses")
        link_events(extract)
        add_past_use(extract)
        add_comorbidity(extract)
        add_ed_times(extract)
        add_treatments(extract)
        if extract.unnamed:
            extract.note("absent", "", f"The layout names no table for: {'; '.join(extract.unnamed)}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the memory and temporary files. No table can be drawn afterwards."""
        self._extract.database.close()

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What was absent, doubtful or mended."""
        return tuple(self._extract.findings)

    @property
    def flow(self) -> pd.DataFrame:
        """What each step of cleaning removed from each table."""
        return pd.DataFrame(self._extract.flow)

    @property
    def stages(self) -> tuple[str, ...]:
        """The stages that these tables allow."""
        return tuple(stage for stage in STAGES if stage in self._extract.stages)

    def variables(self, stage: str = "all") -> pd.DataFrame:
        """Return the dictionary of a table: each column's label, unit, range and role, and when it is known.

        Parameters
        ----------
        stage : str
            "triage", "ed", "ward", "all" or "observations".
        """
        rows = [
            (v.name, v.label, v.unit, v.known, v.role, v.vital, v.measurement, *(v.accepted or (np.nan,) * 2))
            for v in self._variables(stage)
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    def table(self, stage: str = "triage") -> pd.DataFrame:
        """Return a stage's rows, with the predictors known by then and the outcomes still to come.

        Parameters
        ----------
        stage : str
            "triage", "ed", "ward", "all" or "observations".
        """
        return self._frame(self._query(stage)).copy()

    def write(self, path: Path, stage: str = "triage") -> int:
        """Write `table(stage)` to a file, and return its number of rows.

        Parameters
        ----------
        path : Path
            The file: Parquet if it ends in .parquet, and otherwise CSV.
        stage : str
            "triage", "ed", "ward", "all" or "observations".
        """
        database, query = self._extract.database, self._query(stage)
        if path.suffix.lower() == ".parquet":
            return database.copy(query, path.absolute(), "parquet")
        return database.copy(self._without_formulas(query, stage), path.absolute(), "csv")

    def stage(self, stage: str) -> StageRows:
        """Return what is needed to build and test a card at one stage.

        Parameters
        ----------
        stage : str
            "triage", "ed" or "ward".
        """
        self._check(stage, STAGES)
        variables, vitals = self._variables(stage), self._latest_vitals(stage)
        table = self._frame(select(self._extract, [*variables, *vitals], stage))
        predictors = [each.name for each in variables if each.role == "predictor"]
        outcomes = [each.name for each in variables if each.role == "outcome"]
        others = [
            each.name for each in variables if each.name not in {*predictors, *outcomes} - {"triage_level"}
        ]

        def columns(names: Iterable[str]) -> pd.DataFrame:
            chosen = {name.removeprefix(_LATEST): table[name] for name in names}
            return pd.DataFrame(chosen, table.index, copy=False)

        return StageRows(
            stage,
            visits=columns(others),
            predictors=columns(predictors),
            vitals=columns(each.name for each in vitals),
            outcomes=columns(outcomes),
            declared=declarations(self.variables(stage).itertuples()),
        )

    def sequences(self, stage: str, *, steps: int = 12, rows: NDArray[np.intp] | None = None) -> Sequences:
        """Return each row's latest sets of vital signs, as known by a stage.

        Parameters
        ----------
        stage : str
            "triage", "ed" or "ward".
        steps : int
            The most sets to keep for a row.
        rows : array of int, optional
            Positions among the stage's rows. By default, all of them.
        """
        self._check(stage, STAGES)
        vitals = [each for each in self._measured if each.family == "vitals"]
        return observation_sequences(self._extract, vitals, stage, steps, rows)

    def counts(self, stage: str = "triage") -> pd.DataFrame:
        """Return each outcome's number of `events`, and of rows in which it is `known`.

        Parameters
        ----------
        stage : str
            "triage", "ed", "ward", "all" or "observations".
        """
        outcomes = [each for each in self._variables(stage) if each.role == "outcome"]
        if stage == "observations":
            rows, cells = f"({self._query(stage)})", [quoted(each.name) for each in outcomes]
        else:
            parts = (part for each in outcomes for part in each.parts)
            rows, cells = joined(self._extract, parts, stage), [each.sql for each in outcomes]
        sums = "".join(f", count_if(({cell}) = 1), count({cell})" for cell in cells)
        found = self._extract.database.rows(f"SELECT count(*) {sums} FROM {rows}")[0]
        names, events = [each.name for each in outcomes], [int(n or 0) for n in found[1::2]]
        return pd.DataFrame({"outcome": names, "events": events, "known": found[2::2]})

    def _check(self, stage: str, allowed: Sequence[str]) -> None:
        if stage not in allowed:
            raise InputError(f"There is no stage {stage!r}. Choose from {listing(allowed)}.")
        if self._extract.triage_only and stage != "triage":
            raise InputError(f"The stage {stage!r} needs a cohort that was built without `triage_only`.")
        if stage in _NEEDS and stage not in self.stages:
            raise InputError(
                f"The stage {stage!r} needs {_NEEDS[stage]}, which these tables or their layout lack."
            )

    def _observations(self) -> tuple[list[Variable], str]:
        self._check("observations", ["observations"])
        self._sets = self._sets or observation_sets(self._extract, self._measured)
        return self._sets

    def _variables(self, stage: str) -> list[Variable]:
        self._check(stage, (*STAGES, "all", "observations"))
        if stage == "observations":
            return self._observations()[0]
        known = [v for moment in STAGES for v in self._extract.variables.values() if v.known == moment]
        if stage == "all":
            known = [each if each.known == "triage" else replace(each, role="later") for each in known]
        else:
            known = [each for each in known if STAGES.index(each.known) <= STAGES.index(stage)]
        moment = "triage" if stage == "all" else stage
        return known + [
            replace(
                each.variable,
                sql=f"CASE WHEN ({each.settled.format(moment=moment)}) IS NOT true THEN {each.variable.sql} END",
            )
            for name, each in self._outcomes.items()
            if (stage, name) != ("ward", "outcome_admitted")
        ]

    def _query(self, stage: str) -> str:
        if stage == "observations":
            return self._observations()[1]
        return select(self._extract, self._variables(stage), stage)

    def _latest_vitals(self, stage: str) -> list[Variable]:
        """Return age, and for each vital sign its last value on the ward, in the ED or at triage."""
        known = {each.name: each for each in self._variables(stage)}
        sources = {"age": ["age"]} | {
            each.vital: [f"ward_{each.name}_last", f"ed_{each.name}_last", each.name]
            for each in self._measured
            if each.vital
        }
        latest = []
        for vital, names in sources.items():
            if found := [known[name] for name in names if name in known]:
                sql = f"coalesce({', '.join(each.sql for each in found)})"
                parts = tuple(part for each in found for part in each.parts)
                latest.append(Variable(_LATEST + vital, vital, found[0].known, sql, parts))
        return latest

    def _frame(self, query: str) -> pd.DataFrame:
        """Fetch rows, with NaN for gaps in whole numbers too."""
        table = self._extract.database.frame(query)
        columns = {
            name: column.to_numpy(float, na_value=np.nan)
            if isinstance(column.array, pd.arrays.IntegerArray)
            else column
            for name, column in table.items()
        }
        return pd.DataFrame(columns, copy=False)

    def _without_formulas(self, query: str, stage: str) -> str:
        """Put an apostrophe before text that a spreadsheet would run."""
        database = self._extract.database
        texts = {name for name, kind, *_ in database.rows(f"DESCRIBE {query}") if kind == "VARCHAR"}
        changes = []
        for each in (each for each in self._variables(stage) if each.name in texts and not each.vital):
            cells = f"SELECT {each.sql} AS text FROM {joined(self._extract, each.parts)}"
            signed = f"SELECT DISTINCT text FROM ({cells}) WHERE regexp_matches(text, '^\\s*[=@+-]')"
            if risky := [text for text in database.column(signed) if inert(text) != text]:
                name = quoted(each.name)
                changes.append(
                    f"if(list_contains({listed(risky)}, {name}), '''' || {name}, {name}) AS {name}"
                )
        return f"SELECT * REPLACE ({', '.join(changes)}) FROM ({query})" if changes else query
