"""Classic AutoScore (Xie et al., 2020): rank, bin, and round a regression to points."""
