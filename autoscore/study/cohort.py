"""From a hospital's raw tables, real or simulated, to one row per visit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.errors import Finding, InputError
from autoscore.cohort.dictionary import Dictionary, beside
from autoscore.cohort.simulate.visits import draw_visits, triage_table
from autoscore.data.columns import Declared
from autoscore.data.files.writing import write_csv
from autoscore.data.splits import Positions, patient_codes
from autoscore.study.outputs import StrPath, output_file, output_folder
from autoscore.study.progress import Progress, StudyStage, announcer, silent

if TYPE_CHECKING:
    from autoscore.cohort.cohort import Cohort
    from autoscore.cohort.stage import Sequences, StageRows

PATIENT, ARRIVAL, PERIOD = "patient_id", "arrival", "period"


@dataclass(frozen=True, eq=False)
class StudyTable:
    """A study's table as it was read, with what its dictionary says.

    One that comes from raw tables names the `date` to split by, and has each visit's latest `vitals`.
    `sequences` are there only for the LSTM.
    """

    table: pd.DataFrame
    dictionary: Dictionary = field(default_factory=Dictionary)
    date: str | None = None
    vitals: pd.DataFrame | None = None
    sequences: "Sequences | None" = None
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, cohort: "Cohort", name: str, *, lstm: bool = False) -> Self:
        """Return one stage of a hospital's visits: patients' numbers, dates, predictors and outcomes."""
        stage = cohort.stage(name)
        dates = _dates(stage.visits, real=cohort.layout.times == "dates")
        patients = pd.DataFrame({PATIENT: patient_codes(stage.visits[PATIENT])})
        parts = [patients, dates, stage.predictors, stage.outcomes]
        withheld = dict.fromkeys(stage.outcomes.columns, "another outcome") | dict.fromkeys(
            dates.columns, "a date"
        )
        return cls(
            pd.DataFrame({key: cells for part in parts for key, cells in part.items()}, copy=False),
            Dictionary(_declared(stage, cohort.variables(name)), withheld, PATIENT),
            next(map(str, dates), None),
            stage.vitals,
            cohort.sequences(name) if lstm else None,
            cohort.findings,
        )

    def observations(self, rows: Positions) -> NDArray[np.float32]:
        """Return these visits' sets of vital signs, as the LSTM takes them."""
        assert self.sequences
        return self.sequences.values[rows]


@dataclass(frozen=True, eq=False)
class WrittenCohort:
    """What `write_cohort` wrote. `counts` has each outcome's events."""

    files: tuple[Path, ...]
    n_rows: int
    variables: pd.DataFrame
    flow: pd.DataFrame
    counts: pd.DataFrame
    findings: tuple[Finding, ...]


def build_cohort(
    folder: StrPath,
    layout: StrPath,
    *,
    outcomes: Sequence[str] = (),
    triage_only: bool = False,
    progress: Progress = silent,
) -> "Cohort":
    """Link and clean a hospital's raw tables.

    Parameters
    ----------
    folder
        The folder of raw tables.
    layout
        "mimic-iv-ed", "simulated" or a layout file.
    outcomes
        Further outcomes, named by their events and time, such as "icu_or_death_12h".
    triage_only
        Save time by passing over the results, treatments and later vital signs.
    progress
        Called as each step starts.

    Returns
    -------
    Cohort
        Its `table()` has one row per visit.
    """
    from autoscore.cohort.cohort import Cohort
    from autoscore.cohort.extract import Extract
    from autoscore.cohort.layout import load_layout

    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the hospital's tables.")
    asked = [outcomes] if isinstance(outcomes, str) else outcomes
    extract = Extract(Path(folder), load_layout(layout), triage_only)
    return Cohort(extract, asked, announcer(progress, StudyStage.READ))


def write_cohort(
    folder: StrPath,
    layout: StrPath,
    out: StrPath,
    *,
    stage: str = "triage",
    outcomes: Sequence[str] = (),
    progress: Progress = silent,
) -> WrittenCohort:
    """Write one stage's table to `out`, with its variable dictionary and flow table beside it."""
    if Path(out).suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"`out` must name a .csv or .parquet file, not {str(out)!r}.")
    if outcomes and stage == "observations":
        raise InputError(
            "Observation sets take their events and hours from [observations] in the layout, not from `outcomes`."
        )
    with (
        output_file(out, "cohort") as path,
        build_cohort(
            folder, layout, outcomes=outcomes, triage_only=stage == "triage", progress=progress
        ) as cohort,
    ):
        announcer(progress, StudyStage.READ)("Deriving the variables")
        n_rows = cohort.write(path, stage)
        variables, counts = cohort.variables(stage), cohort.counts(stage)
        write_csv(variables, beside(path, "variables"))
        write_csv(cohort.flow, beside(path, "flow"))
    files = (Path(out), beside(out, "variables"), beside(out, "flow"))
    return WrittenCohort(files, n_rows, variables, cohort.flow, counts, cohort.findings)


def simulate_visits(n_visits: int, *, seed: int = 0) -> pd.DataFrame:
    """Return simulated emergency visits from 2016 to 2020: what is known at triage, and `admitted`.

    Patients return, some vital signs are missing, and a pandemic begins in March 2020.

    Parameters
    ----------
    n_visits
        The number of rows.
    seed
        The same seed gives the same visits.

    Examples
    --------
    >>> simulate_visits(100).shape
    (100, 22)
    """
    return triage_table(draw_visits(n_visits, seed))


def simulate_hospital(
    out: StrPath, n_visits: int, *, seed: int = 0, kind: Literal["csv", "parquet"] = "csv"
) -> dict[str, int]:
    """Write the raw tables behind `simulate_visits`, and their layout; return each table's number of rows."""
    from autoscore.cohort.layout import shipped_layout
    from autoscore.cohort.simulate.tables import write_hospital

    with output_folder(out, "simulate", [f"visits.{kind}", "layout.toml"]) as folder:
        (folder / "layout.toml").write_bytes(shipped_layout("simulated").read_bytes())
        return write_hospital(folder, n_visits, seed=seed, kind=kind)


def _dates(visits: pd.DataFrame, *, real: bool) -> pd.DataFrame:
    """Return the arrivals or, where those are shifted, the first day of the first year that a period names."""
    if real:
        return visits[[ARRIVAL]]
    if PERIOD in visits:
        years = visits[PERIOD].astype(str).str.extract(r"(?<!\d)((?:19|20)\d\d)(?!\d)", expand=False)
        if years.nunique() > 1:
            return pd.to_datetime(years, format="%Y").to_frame(PERIOD)
    return visits[[]]


def _declared(stage: "StageRows", variables: pd.DataFrame) -> dict[str, Declared]:
    """On a later card, "Heart rate" alone would be taken for the latest one."""
    taken = variables.query("known_at == 'triage' and vital.fillna('') not in ('', 'age')")["variable"]
    earlier = set(taken) if stage.name != "triage" else set()
    return {
        name: each.replace(label=f"{each.label}, at triage") if name in earlier else each
        for name, each in stage.declared.items()
    }
