"""Making a card: classic AutoScore, the optimized search and the estimators."""
