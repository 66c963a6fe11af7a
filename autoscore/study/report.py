"""BRIDGE."""

from autoscore.report.page import write_report

__all__ = ["write_report"]
