"""Likelihoods, their design and one solver, for every fit in the product."""
