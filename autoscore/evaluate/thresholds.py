"""Moved to `ranks`."""  # BRIDGE

from autoscore.evaluate.ranks import Rule, choose_level, choose_threshold

__all__ = ["Rule", "choose_level", "choose_threshold"]
