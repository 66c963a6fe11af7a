"""Moved to `calibration`."""  # BRIDGE

from autoscore.evaluate.calibration import sample_size

__all__ = ["sample_size"]
