"""BRIDGE, for tests/study/test_stability.py."""

from typing import Any

from autoscore.report.plots.selection import instability_figure, selection_figure


def stability_figures(tables: Any, outcome: Any) -> Any:
    figures = {"selection": selection_figure(tables["selection"])} if "selection" in tables else {}
    if len(tables.get("instability", ())) > 1:
        figures["instability"] = instability_figure(tables["instability"], outcome=outcome)
    return figures
