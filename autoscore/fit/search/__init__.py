"""The optimized search, which chooses variables, round cut-offs and whole points together."""
