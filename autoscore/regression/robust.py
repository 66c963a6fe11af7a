"""BRIDGE: call `fit.influence(bands, likelihood)`, and delete this file."""

from autoscore.regression.solver import BandFit

influence_on = BandFit.influence
