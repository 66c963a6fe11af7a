"""The data check: what each column holds, and whether it can be a predictor."""
