"""Reading tables, column kinds, outcomes, data checks and splits."""
