"""SERT: a card for each stage and outcome, from a hospital's raw tables."""
