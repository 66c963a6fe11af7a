"""The report of a build or a validation: one page, with nothing to fetch."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from autoscore.card import wording
from autoscore.card.display import risk_lines
from autoscore.card.risk import Outcome
from autoscore.evaluate.names import MAIN_LABEL, cohort_phrase, whole_cohorts
from autoscore.evaluate.results import Results
from autoscore.export.templates import render, source
from autoscore.report.blocks import Exhibit
from autoscore.report.methods import statements
from autoscore.report.plots.attribution import attribution_figure
from autoscore.report.plots.evidence import CAPTIONS, evidence_figures
from autoscore.report.plots.selection import parsimony_figure, ranking_figure
from autoscore.report.plots.stability import stability_figures
from autoscore.report.plots.style import to_svg
from autoscore.report.tables import report_grids

# A figure wider than this, in inches, takes both columns of the page.
_COLUMN = 6.9


def figure_exhibits(results: Results) -> list[Exhibit]:
    """Draw every figure that the results allow."""
    tables, card = results.tables, results.card
    figures: dict[str, Figure] = evidence_figures(tables) | stability_figures(tables, results.outcome)
    if card and len(tables.get("parsimony", ())):
        figures["parsimony"] = parsimony_figure(
            _labelled(tables["parsimony"], tables),
            references=results.cross_validated,
            chosen=len(card.items),
            measure=MAIN_LABEL[results.outcome.kind],
        )
    if card and "ranking" in tables:
        method = str(card.origin.settings.get("ranking", "forest"))
        figures["ranking"] = ranking_figure(_labelled(tables["ranking"], tables), method=method)
    if "attribution" in tables:
        figures["attribution"] = attribution_figure(tables["attribution"])
    captions = _data("contents")["captions"] | CAPTIONS
    return [
        Exhibit(
            name,
            captions[name][0],
            captions[name][1],
            svg=to_svg(figure),
            wide=figure.get_figwidth() > _COLUMN,
        )
        for name, figure in figures.items()
    ]


def report_page(results: Results, exhibits: Sequence[Exhibit]) -> str:
    """Return the page, with the results' own tables and the given exhibits placed as the contents say."""
    contents, card = _data("contents"), results.card
    captions = contents["captions"]
    made = {
        name: Exhibit(name, captions[name][0], captions[name][1], grid=table, wide=True)
        for name, table in report_grids(results).items()
    } | {exhibit.name: exhibit for exhibit in exhibits}
    sections = {
        section["title"]: [made.pop(name) for name in section["exhibits"] if name in made]
        for section in contents["section"]
    }
    sections["Data"] += made.values()
    return render(
        "report/report.html.j2",
        results=results,
        card=card,
        risk_lines=risk_lines(card, most=24) if card else [],
        wording=wording,
        scope=f"{_event(results.outcome)} {_cohort(results)}".strip(),
        sections={title: members for title, members in sections.items() if members},
        notes=_notes(results),
        statements=statements(results),
        checklist=_data("tripod")["items"],
    )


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
    first, *others = whole_cohorts(results.tables["measures"])
    if not others:
        return ""
    return f"Test results that name no cohort are of {cohort_phrase(first)}. The CSV files have every cohort."


def _notes(results: Results) -> list[str]:
    """Return the lesser findings, but for those on columns that the data check's table explains."""
    check = results.tables.get("data_check")
    explained = () if check is None else set(check["variable"][check["left_out_because"] != ""])
    lesser = (each for each in results.findings if not each.concern and each.variable not in explained)
    return list(dict.fromkeys(each.message for each in lesser))


def _labelled(table: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Call variables by their labels."""
    labels = dict(tables["data_check"][["variable", "label"]].to_numpy())
    return table.assign(variable=[labels.get(name) or name for name in table["variable"]])


def _data(name: str) -> dict[str, Any]:
    return tomllib.loads(source(f"report/{name}.toml"))
