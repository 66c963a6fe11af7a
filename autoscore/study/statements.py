"""BRIDGE."""

from typing import Any

from autoscore.report.methods import build_methods


def build_statements(prepared: Any, card: Any, tables: Any, eligible: Any) -> Any:
    study = prepared.study
    return build_methods(
        card,
        study.card,
        split=prepared.split.description,
        development=prepared.development,
        candidates=[
            each.label or each.name for each in prepared.columns if each.name not in study.card.exclude
        ],
        left_out=len(prepared.check.left_out),
        excluded=[*study.ignore, *study.card.exclude],
        barred=[each.label or each.name for each in prepared.columns if each not in eligible],
        weight=study.weight or "",
        n_folds=study.split.n_folds if "parsimony" in tables else 0,
        resamples=tables["optimism"]["resamples"].max() if "optimism" in tables else 0,
        patients=prepared.patients,
        dates=prepared.dates,
    )
