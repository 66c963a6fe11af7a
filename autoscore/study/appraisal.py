"""BRIDGE."""

from autoscore.study.comparison import measure as appraise
from autoscore.study.comparison import subgroup_columns

__all__ = ["appraise", "subgroup_columns"]
