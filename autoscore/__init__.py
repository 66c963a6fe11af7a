"""Derive, test and export clinical point scores."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that scoring never waits for the fitting libraries.
_MODULES = {
    "AutoScore": "fit.estimators",
    "OrdinalAutoScore": "fit.estimators",
    "SurvivalAutoScore": "fit.estimators",
    "Scorecard": "card.scorecard",
    "InputError": "card.errors",
    "published": "baselines.published",
    "read_table": "data.files.reading",
    "check_data": "study.steps",
    "rank_variables": "study.steps",
    "bin_variables": "study.steps",
    "assign_points": "study.steps",
    "parsimony": "study.steps",
    "fine_tune": "study.tune",
    "evaluate_card": "study.comparison",
    "compare": "study.comparison",
    "build": "study.build",
    "export_card": "study.export",
    "validate": "study.validate",
    "recalibrate": "study.recalibrate",
    "monitor": "study.monitor",
    "boosted_model": "study.boosted",
    "build_cohort": "study.cohort",
    "simulate_visits": "study.cohort",
    "sert": "study.sert.run",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'autoscore' has no attribute {name!r}")
    return getattr(import_module(f"autoscore.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
