"""BRIDGE: see finish.py."""

from autoscore.fit.finish import review_card

__all__ = ["review_card"]
