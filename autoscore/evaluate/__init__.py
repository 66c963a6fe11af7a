"""Measures with intervals, calibration, net benefit, fairness, resampling and drift."""
