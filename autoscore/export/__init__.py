"""Views of cards and results: plots, paper, calculators, code and reports."""
