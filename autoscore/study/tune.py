"""The `tune` job: from an edited tune.toml to a whole new build."""

from dataclasses import replace
from pathlib import Path

from autoscore.card.errors import InputError, listing
from autoscore.card.scorecard import Scorecard
from autoscore.data.findings import Finding
from autoscore.export.results import Results
from autoscore.fit.edits import Edits
from autoscore.study.build import FILES, write_build
from autoscore.study.development import check_developed_on, develop
from autoscore.study.fine_tuning import apply_edits, edited_variables, spelled_edits
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.preparation import prepare
from autoscore.study.progress import Progress, silent
from autoscore.study.settings import Study

_TESTED_AGAIN = Finding(
    "tested_again",
    "",
    "The tuned card is tested on the same rows as its parent. Choose between edits by the development "
    "figures: choosing by the test figures would make those optimistic.",
)


def tune(
    source: StrPath, /, *, out: StrPath, data: StrPath | None = None, progress: Progress = silent
) -> Results:
    """Apply a build's edited tune.toml, or that of the folder `source`, and write a whole new build to `out`.

    The card and the study are found beside the file. Only the study's development rows shape the new card.
    """
    path = Path(source, "tune.toml") if Path(source).is_dir() else Path(source)
    if path.name in ("card.json", "study.toml"):
        raise InputError(f"Give the edited tune.toml that lies beside {path}, or their folder.")
    edits, folder = Edits.load(path), path.parent
    if absent := [name for name in ("card.json", "study.toml") if not (folder / name).is_file()]:
        raise InputError(f"There is no {listing(absent)} beside {path}. Keep it in the folder of its build.")
    if Path(out).resolve() == folder.resolve():
        raise InputError(f"Give --out another folder than {folder}, so that the card before tuning is kept.")
    parent, study = Scorecard.load(folder / "card.json"), Study.load(folder / "study.toml")
    study = study.replace(data=str(data or study.data))
    with output_folder(out, "tune", FILES) as draft:
        progress("Reading and checking the table")
        prepared = prepare(
            study.replace(keep=list(dict.fromkeys([*study.keep, *edited_variables(parent, edits)])))
        )
        observed = prepared.development
        check_developed_on(prepared, parent)
        progress("Refitting what was left free")
        edits = spelled_edits(edits, prepared.table.columns, parent)
        tuned = apply_edits(parent, edits, prepared.columns, observed, **prepared.fit_options)
        card = tuned.card
        results = develop(prepared, card=card, progress=progress)
        findings = tuple(dict.fromkeys([*tuned.findings, *results.findings, _TESTED_AGAIN]))
        results = replace(results, tables=results.tables | {"tuning": tuned.table}, findings=findings)
        progress("Writing the card and the report")
        study = prepared.study.replace(name=card.name, population=card.population, actions=card.actions)
        return write_build(draft, study, results, destination=out)
