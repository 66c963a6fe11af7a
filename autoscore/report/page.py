"""The report of a build or a validation: one page, with nothing to fetch."""

import tomllib
from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from autoscore.card import wording
from autoscore.card.display import item_lines, risk_lines
from autoscore.card.errors import Finding
from autoscore.card.risk import Outcome
from autoscore.data.files.writing import write_csv
from autoscore.evaluate.names import TableName, cohort_phrase, whole_cohorts
from autoscore.evaluate.results import Results
from autoscore.export.templates import render, source
from autoscore.report.blocks import Panel
from autoscore.report.methods import all_methods, paragraphs
from autoscore.report.plots.catalogue import draw_figures
from autoscore.report.plots.style import to_svg
from autoscore.report.tables import report_grids

# A figure wider than this, in inches, takes both columns of the page.
_COLUMN = 6.9
_SIGNS = "Figures for an alert count danger signs. Discrimination, calibration and the curves are of the total alone."


def write_report(folder: Path, results: Results, extra: Sequence[Panel] = ()) -> None:
    """Write report.html, metrics.csv, tables/ and figures/. The contents say where `extra` panels go."""
    panels = [
        Panel(name, *_caption(name), svg=to_svg(figure), wide=figure.get_figwidth() > _COLUMN)
        for name, figure in draw_figures(results).items()
    ]
    panels += extra
    (folder / "report.html").write_bytes(report_page(results, panels).encode())
    write_csv(results.metrics, folder / "metrics.csv")
    for name in ("tables", "figures"):
        (folder / name).mkdir(exist_ok=True)
    findings = pd.DataFrame(map(asdict, results.findings), columns=[each.name for each in fields(Finding)])
    for name, table in (results.tables | {"findings": findings}).items():
        if name != TableName.MEASURES:  # It is metrics.csv with labels.
            write_csv(table, folder / "tables" / f"{name}.csv")
    for panel in panels:
        if panel.svg:
            (folder / "figures" / f"{panel.name}.svg").write_bytes(panel.svg.encode())


def report_page(results: Results, panels: Sequence[Panel]) -> str:
    """Return the page, with the results' own tables and the given panels placed as the contents say."""
    card, methods = results.card, all_methods(results)
    unplaced = {
        name: Panel(name, *_caption(name), grid=table, wide=True)
        for name, table in report_grids(results).items()
    }
    unplaced |= {panel.name: panel for panel in panels}
    sections = {
        title: [unplaced.pop(name) for name in names if name in unplaced]
        for title, names in _data("contents").items()
    }
    sections["Data"] += unplaced.values()
    return render(
        "report/report.html.j2",
        results=results,
        card=card,
        risk_lines=risk_lines(card, most=24) if card else [],
        item_lines=item_lines,
        wording=wording,
        scope=wording.sentences(
            _event(results.outcome), _cohort(results), _SIGNS if card and card.signs else ""
        ),
        sections={title: members for title, members in sections.items() if members},
        notes=_notes(results),
        methods=methods,
        paragraphs=paragraphs(methods),
        checklist=_data("tripod")["items"],
    )


def _caption(name: str) -> tuple[str, str]:
    title, note = next(section[name] for section in _data("contents").values() if name in section)
    return title, note


def _event(outcome: Outcome) -> str:
    """Say what counts as the event, where grades or follow-up are reduced to yes and no."""
    if outcome.kind == "ordinal":
        return (
            f"Counts of events, and the curves that need a yes/no outcome, are of grade {outcome.grades[-1]}."
        )
    if outcome.kind == "survival":
        last = f"{outcome.risk_keys[-1]} {outcome.time_unit}".strip()
        return f"The curves that need a yes/no outcome are of {outcome.title} by {last}."
    return ""


def _cohort(results: Results) -> str:
    first, *others = whole_cohorts(results.tables[TableName.MEASURES])
    if not others:
        return ""
    return f"Test results that name no cohort are of {cohort_phrase(first)}. The CSV files have every cohort."


def _notes(results: Results) -> list[str]:
    """Return the lesser findings, but for those on columns that the data check's table explains."""
    check = results.tables.get(TableName.DATA_CHECK)
    explained = () if check is None else set(check["variable"][check["left_out_because"] != ""])
    lesser = (each for each in results.findings if not each.concern and each.variable not in explained)
    return list(dict.fromkeys(each.message for each in lesser))


@cache
def _data(name: str) -> dict[str, Any]:
    return tomllib.loads(source(f"report/{name}.toml"))
