"""Derive, test and export clinical point scores."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0.dev0"

# An editor reads these imports. At run time each name is imported on first use instead, so that scoring never
# waits for the fitting libraries.
if TYPE_CHECKING:
    from autoscore.baselines.published import published as published
    from autoscore.card.errors import InputError as InputError
    from autoscore.card.scorecard import Scorecard as Scorecard
    from autoscore.data.files.reading import read_table as read_table
    from autoscore.evaluate.results import Results as Results
    from autoscore.fit.estimators import AutoScore as AutoScore
    from autoscore.fit.estimators import OrdinalAutoScore as OrdinalAutoScore
    from autoscore.fit.estimators import SurvivalAutoScore as SurvivalAutoScore
    from autoscore.study.build import build as build
    from autoscore.study.cohort import build_cohort as build_cohort
    from autoscore.study.cohort import simulate_visits as simulate_visits
    from autoscore.study.comparison import compare as compare
    from autoscore.study.comparison import evaluate_card as evaluate_card
    from autoscore.study.export import export_card as export_card
    from autoscore.study.monitor import boosted_model as boosted_model
    from autoscore.study.monitor import monitor as monitor
    from autoscore.study.progress import Cancelled as Cancelled
    from autoscore.study.recalibrate import recalibrate as recalibrate
    from autoscore.study.sert.run import sert as sert
    from autoscore.study.steps import StepResult as StepResult
    from autoscore.study.steps import assign_points as assign_points
    from autoscore.study.steps import bin_variables as bin_variables
    from autoscore.study.steps import check_data as check_data
    from autoscore.study.steps import parsimony as parsimony
    from autoscore.study.steps import rank_variables as rank_variables
    from autoscore.study.tune import fine_tune as fine_tune
    from autoscore.study.validate import validate as validate

_NAMES = {
    "baselines.published": "published",
    "card.errors": "InputError",
    "card.scorecard": "Scorecard",
    "data.files.reading": "read_table",
    "evaluate.results": "Results",
    "fit.estimators": "AutoScore OrdinalAutoScore SurvivalAutoScore",
    "study.build": "build",
    "study.cohort": "build_cohort simulate_visits",
    "study.comparison": "evaluate_card compare",
    "study.export": "export_card",
    "study.monitor": "monitor boosted_model",
    "study.progress": "Cancelled",
    "study.recalibrate": "recalibrate",
    "study.sert.run": "sert",
    "study.steps": "StepResult check_data rank_variables bin_variables assign_points parsimony",
    "study.tune": "fine_tune",
    "study.validate": "validate",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = list(_MODULES)

if not TYPE_CHECKING:  # An editor would otherwise take any misspelled name to exist.

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'autoscore' has no attribute {name!r}")
        return getattr(import_module(f"autoscore.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
