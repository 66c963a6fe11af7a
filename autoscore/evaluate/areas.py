"""Moved to `discrimination`."""  # BRIDGE

from autoscore.evaluate.discrimination import auroc, average_precision, concordance

__all__ = ["auroc", "average_precision", "concordance"]
