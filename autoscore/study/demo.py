"""The demonstration: a build on a simulated emergency department."""

from pathlib import Path

from autoscore.data.writing import write_csv
from autoscore.export.results import Results
from autoscore.study.build import FILES, write_build
from autoscore.study.cohort import simulate_visits
from autoscore.study.development import develop
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.preparation import prepare
from autoscore.study.progress import Progress, silent
from autoscore.study.settings import Study

VISITS = 12_000
_TABLE = "visits.csv"


def demo(out: StrPath, *, seed: int = 0, progress: Progress = silent) -> Results:
    """Simulate visits, and write them to `out` with the card for admission that they give."""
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
    with output_folder(out, "demo", [*FILES, _TABLE]) as draft:
        progress(f"Simulating {VISITS:,} visits")
        visits = simulate_visits(VISITS, seed=seed)
        write_csv(visits, draft / _TABLE)
        prepared = prepare(study, visits)
        results = develop(prepared, progress=progress)
        progress("Writing the card and the report")
        return write_build(draft, prepared.study, results, destination=out)
