"""Moved to `black_boxes`."""  # BRIDGE

from autoscore.baselines.black_boxes import FEWEST_IN_BAND, attribution_table

__all__ = ["FEWEST_IN_BAND", "attribution_table"]
