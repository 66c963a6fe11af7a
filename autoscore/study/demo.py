"""The demonstration: one build, and the SERT set, for a simulated hospital."""

from pathlib import Path
from typing import NamedTuple

from autoscore.cohort.simulate.tables import write_hospital
from autoscore.data.files.writing import write_csv
from autoscore.evaluate.results import Results
from autoscore.report.sert import SertResults
from autoscore.study.cohort import simulate_visits
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.progress import Progress, StudyStage, announcer, silent
from autoscore.study.sert import run as sert
from autoscore.study.sert.cards import Destination
from autoscore.study.settings import Study
from autoscore.study.stages import FILES, read_study, run_study

VISITS = 12_000
SERT = "sert"
_TABLE, _HOSPITAL = "visits.csv", "hospital"


class Demo(NamedTuple):
    """The results of the main card, and of the SERT set."""

    main: Results
    sert: SertResults


def demo(out: StrPath, *, seed: int = 0, progress: Progress = silent) -> Demo:
    """Simulate a hospital, and write its tables to `out` with a card for admission and the SERT set."""
    study = Study.of(
        {
            "data": str(Path(out, _TABLE)),
            "name": "Admission score (simulated data)",
            "population": "Adults at a simulated emergency department",
            "outcome": "admitted",
            "outcome_label": "admission to hospital",
            "patient": "patient_id",
            "seed": seed,
        }
    )
    expected = [*FILES, _TABLE, f"{_HOSPITAL}/visits.csv", *(f"{SERT}/{name}" for name in sert.FILES)]
    with output_folder(out, "demo", expected) as draft:
        announcer(progress, StudyStage.READ)(f"Simulating {VISITS:,} visits")
        visits = simulate_visits(VISITS, seed=seed)
        write_csv(visits, draft / _TABLE)
        source = read_study(study, visits, progress=progress)
        results = run_study(study, source, draft=draft, destination=out, progress=progress)
        return Demo(results, _sert_set(draft, Path(out), seed, progress))


def _sert_set(draft: Path, out: Path, seed: int, progress: Progress) -> SertResults:
    announcer(progress, StudyStage.READ)("Writing the same visits as a hospital's raw tables")
    (draft / _HOSPITAL).mkdir()
    write_hospital(draft / _HOSPITAL, VISITS, seed=seed)
    # One black box and no parsimony plots keep the demo short; the main card shows the rest.
    study = sert.sert_study(
        out / _HOSPITAL, "simulated", models=["gradient_boosting"], parsimony=0, seed=seed
    )
    return sert.run_sert(study, Destination(draft / SERT, out / SERT), progress, tables=draft / _HOSPITAL)
