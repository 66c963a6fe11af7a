"""BRIDGE: import `markdown` from `autoscore.export.paper`."""

from autoscore.export.paper import markdown

__all__ = ["markdown"]
