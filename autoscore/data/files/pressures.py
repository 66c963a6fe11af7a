# BRIDGE
from autoscore.data.files.reading import part_names, split_pressures

__all__ = ["part_names", "split_pressures"]
