"""Measures with intervals: discrimination, calibration, alerts, ratios and subgroups."""
