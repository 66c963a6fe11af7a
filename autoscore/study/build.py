"""The main job: a table of patients in; a card, its evidence and their files out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from autoscore.card.errors import Finding, InputError
from autoscore.card.scorecard import Scorecard
from autoscore.evaluate.results import Results
from autoscore.export.calculator import calculator
from autoscore.export.paper import paper_card
from autoscore.fit.tuning.edits import edits_text
from autoscore.study.development import develop
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.preparation import prepare
from autoscore.study.progress import Progress, silent
from autoscore.study.report import write_report
from autoscore.study.settings import Study

FILES = ("card.json", "card.pdf", "calculator.html", "report.html", "metrics.csv", "study.toml", "tune.toml")


def build(
    source: StrPath | pd.DataFrame,
    /,
    *,
    out: StrPath | None = None,
    estimators: Sequence[Any] = (),
    scheduler: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Results:
    """Derive a card from a table, or as a study file says, and test it against its rivals.

    `settings` are the keys of a study file, such as `outcome`, `event`, `patient`, `date`, `ignore` and
    `n_variables`. `estimators` are scikit-learn classifiers to compare with. With `out`, the card, the
    report and the rest are written to that folder.
    """
    table, untouched = None, []
    if settings.get("data") and not str(source).lower().endswith(".toml"):
        raise InputError("Two tables are given. `data` goes only with a study file.")
    if isinstance(source, pd.DataFrame):
        study, table = Study.of(settings), source
    elif Path(source).suffix.lower() != ".toml":
        study = Study.of(settings | {"data": str(source)})
    else:
        saved = Study.load(source)
        study = Study.of(settings, saved)
        if study.tuned_card and study.card != saved.card:
            raise InputError(
                f"{source} tests a tuned card. Remove its `tuned_card` line to derive a new one."
            )
        if out is not None and study == saved and Path(source).resolve() == Path(out, "study.toml").resolve():
            untouched = ["study.toml"]
    card = Scorecard.load(study.tuned_card) if study.tuned_card else None
    options: dict[str, Any] = {"estimators": estimators, "scheduler": scheduler, "progress": progress}
    if out is None:
        return develop(prepare(study, table), card=card, **options)
    with output_folder(out, "build", FILES, untouched=untouched) as draft:
        progress("Reading and checking the table")
        prepared = prepare(study, table)
        results = develop(prepared, card=card, **options)
        progress("Writing the card and the report")
        return write_build(draft, prepared.study, results, destination=out)


def write_build(folder: Path, study: Study, results: Results, *, destination: StrPath) -> Results:
    """Write a build's files in `folder`, which will become `destination`. Returns the results as reported."""
    card = results.card
    assert card
    if card.origin.parent or study.tuned_card:
        study = study.replace(tuned_card=str(Path(destination, "card.json")))
    folder.mkdir(parents=True, exist_ok=True)
    texts = {
        "card.json": card.to_json(),
        "calculator.html": calculator(card),
        "study.toml": study.to_toml(destination),
        "tune.toml": edits_text(card),
    } | {f"card-alternative-{at}.json": each.to_json() for at, each in enumerate(results.alternatives, 1)}
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    try:
        (folder / "card.pdf").write_bytes(paper_card(card))
    except InputError as error:  # The card and its evidence stand, even if no page can hold it.
        results = replace(results, findings=(*results.findings, _no_paper(error)))
    write_report(folder, results)
    return results


def _no_paper(error: InputError) -> Finding:
    return Finding("no_paper", "", f"card.pdf was not written. {error}", concern=True)
