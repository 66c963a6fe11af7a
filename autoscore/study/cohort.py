"""From a hospital's raw tables, real or simulated, to one row per visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from autoscore.card.errors import Finding, InputError
from autoscore.cohort.simulate.visits import draw_visits, triage_table
from autoscore.study.outputs import StrPath, output_file, output_folder
from autoscore.study.progress import Progress, silent

if TYPE_CHECKING:
    from autoscore.cohort.cohort import Cohort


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
    """Link and clean the raw tables in `folder`; `.table()` then gives one row per visit.

    `layout` is "mimic-iv-ed", "simulated" or a layout file. `outcomes` adds composites such as "icu_or_death_12h".
    `triage_only` saves time by passing over the results, treatments and later vital signs.
    """
    from autoscore.cohort.cohort import Cohort
    from autoscore.cohort.layout import load_layout

    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the hospital's tables.")
    asked = [outcomes] if isinstance(outcomes, str) else outcomes
    return Cohort(
        Path(folder), load_layout(layout), outcomes=asked, progress=progress, triage_only=triage_only
    )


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
    from autoscore.cohort.dictionary import beside
    from autoscore.data.files.writing import write_csv

    if Path(out).suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must name a .csv or .parquet file, not {str(out)!r}.")
    if outcomes and stage == "observations":
        raise InputError(
            "Observation sets take their events and hours from [observations] in the layout, not --outcome."
        )
    with (
        output_file(out, "cohort") as path,
        build_cohort(
            folder,
            layout,
            outcomes=outcomes,
            triage_only=stage == "triage",
            progress=progress,
        ) as cohort,
    ):
        progress("Deriving the variables")
        n_rows = cohort.write(path, stage)
        variables, counts = cohort.variables(stage), cohort.counts(stage)
        write_csv(variables, beside(path, "variables"))
        write_csv(cohort.flow, beside(path, "flow"))
    files = (Path(out), beside(out, "variables"), beside(out, "flow"))
    return WrittenCohort(files, n_rows, variables, cohort.flow, counts, cohort.findings)


def simulate_visits(n_visits: int, *, seed: int = 0) -> pd.DataFrame:
    """Return simulated emergency visits from 2016 to 2020: what is known at triage, and `admitted`.

    Patients return, some vital signs are missing, and a pandemic begins in March 2020.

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
