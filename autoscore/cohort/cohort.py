"""A hospital's linked tables, from which each stage's rows are drawn on request."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.errors import Finding, InputError, listing
from autoscore.cohort.dictionary import COLUMNS, declarations
from autoscore.cohort.extract import Extract, Moment, Variable, listed, quoted
from autoscore.cohort.measurements import link_measurements
from autoscore.cohort.outcomes import add_outcomes, observation_sets
from autoscore.cohort.presentation import add_ed_times, add_identity, add_presentation
from autoscore.cohort.records import add_comorbidity, add_past_use, add_treatments, link_events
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

    def __init__(self, extract: Extract, outcomes: Iterable[str], progress: Callable[[str], None]) -> None:
        self.layout, self._extract = extract.layout, extract
        try:
            self._link(progress)
            add_outcomes(extract, outcomes)
        except BaseException:
            self.close()
            raise

    def _link(self, progress: Callable[[str], None]) -> None:
        extract = self._extract
        # Until rows are drawn, tables may be made in whatever order is quickest.
        extract.run("SET preserve_insertion_order = false")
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
        extract.run("RESET preserve_insertion_order")
        if extract.unnamed:
            extract.note("absent", "", f"The layout names no table for: {'; '.join(extract.unnamed)}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the memory and temporary files. No table can be drawn afterwards."""
        self._extract.close()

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
        return self._frame(self._variables(stage), stage).copy()

    def write(self, path: Path, stage: str = "triage") -> int:
        """Write `table(stage)` to a file, and return its number of rows.

        Parameters
        ----------
        path : Path
            The file: Parquet if it ends in .parquet, and otherwise CSV.
        stage : str
            "triage", "ed", "ward", "all" or "observations".
        """
        variables = self._variables(stage)
        if path.suffix.lower() == ".parquet":
            return self._extract.copy(self._query(variables, stage), path.absolute(), "parquet")
        return self._extract.copy(
            self._query(self._without_formulas(variables, stage), stage), path.absolute(), "csv"
        )

    def stage(self, stage: str) -> StageRows:
        """Return what is needed to build and test a card at one stage.

        Parameters
        ----------
        stage : str
            "triage", "ed" or "ward".
        """
        self._check(stage, STAGES)
        variables, vitals = self._variables(stage), self._latest_vitals(stage)
        table = self._frame([*variables, *vitals], stage)

        def columns(chosen: Iterable[Variable]) -> pd.DataFrame:
            cells = {each.name.removeprefix(_LATEST): table[each.name] for each in chosen}
            return pd.DataFrame(cells, table.index, copy=False)

        return StageRows(
            stage,
            visits=columns(
                v for v in variables if v.role not in ("predictor", "outcome") or v.name == "triage_level"
            ),
            predictors=columns(v for v in variables if v.role == "predictor"),
            vitals=columns(vitals),
            outcomes=columns(v for v in variables if v.role == "outcome"),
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
        sums = "".join(f", count_if(({each.sql}) = 1), count({each.sql})" for each in outcomes)
        found = self._extract.rows(f"SELECT count(*) {sums} FROM {self._rows(outcomes, stage)}")[0]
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

    @cached_property
    def _observations(self) -> tuple[list[Variable], str]:
        return observation_sets(self._extract, self._measured)

    def _variables(self, stage: str) -> list[Variable]:
        self._check(stage, (*STAGES, "all", "observations"))
        if stage == "observations":
            return self._observations[0]
        moments = STAGES if stage == "all" else STAGES[: STAGES.index(stage) + 1]
        return [
            replace(each, role="later") if stage == "all" and moment in ("ed", "ward") else each
            for moment in (*moments, "outcome")
            for each in self._extract.variables.values()
            if each.known == moment and (stage, each.name) != ("ward", "outcome_admitted")
        ]

    def _rows(self, variables: list[Variable], stage: str) -> str:
        if stage == "observations":
            return self._observations[1]
        return self._extract.joined((part for each in variables for part in each.parts), stage)

    def _query(self, variables: list[Variable], stage: str) -> str:
        columns = ", ".join(f"{each.sql} AS {quoted(each.name)}" for each in variables)
        order = "arrival, visit_id, taken" if stage == "observations" else "arrival, visit_id"
        return f"SELECT {columns} FROM (FROM {self._rows(variables, stage)} ORDER BY {order})"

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

    def _frame(self, variables: list[Variable], stage: str) -> pd.DataFrame:
        """Fetch rows, with NaN for gaps in whole numbers too."""
        table = self._extract.run(self._query(variables, stage)).df()
        columns = {
            name: column.to_numpy(float, na_value=np.nan)
            if isinstance(column.array, pd.arrays.IntegerArray)
            else column
            for name, column in table.items()
        }
        return pd.DataFrame(columns, copy=False)

    def _without_formulas(self, variables: list[Variable], stage: str) -> list[Variable]:
        """Put an apostrophe before text that a spreadsheet would run."""
        types = self._extract.rows(f"DESCRIBE {self._query(variables, stage)}")
        texts = {name for name, kind, *_ in types if kind == "VARCHAR"}
        return [self._inert(each) if each.name in texts and not each.vital else each for each in variables]

    def _inert(self, variable: Variable) -> Variable:
        sql, rows = variable.sql, self._extract.joined(variable.parts)
        signed = self._extract.column(
            f"SELECT DISTINCT {sql} FROM {rows} WHERE regexp_matches({sql}, '^\\s*[=@+-]')"
        )
        if risky := [text for text in signed if inert(text) != text]:
            return replace(variable, sql=f"if(list_contains({listed(risky)}, {sql}), '''' || {sql}, {sql})")
        return variable
