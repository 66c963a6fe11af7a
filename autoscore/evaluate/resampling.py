"""Moved to `discrimination`."""  # BRIDGE

from autoscore.evaluate.discrimination import (
    MEASURES,
    block_counts,
    bootstrap,
    percentile_counts,
    permutation_test,
)

__all__ = ["MEASURES", "block_counts", "bootstrap", "percentile_counts", "permutation_test"]
