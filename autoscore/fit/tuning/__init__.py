"""Changing a finished card: a clinician's edits, and recalibration."""
