"""From raw hospital tables to one row per visit, and the simulated hospital."""
