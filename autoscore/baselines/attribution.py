"""Moved to `black_boxes`."""  # BRIDGE

from autoscore.baselines.black_boxes import attribution_table
from autoscore.data.privacy import FEWEST_PATIENTS as FEWEST_IN_BAND

__all__ = ["FEWEST_IN_BAND", "attribution_table"]
