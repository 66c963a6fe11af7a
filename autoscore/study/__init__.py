"""Whole jobs that join the other packages."""
