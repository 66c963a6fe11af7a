"""Watching a card in use: what changed, when, and what kind of change it is."""
