"""The scorecard: items, bands, risk table, scoring and the JSON format."""
