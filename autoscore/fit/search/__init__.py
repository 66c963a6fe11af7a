"""The optimized search, which chooses variables, cut-offs and points together."""
