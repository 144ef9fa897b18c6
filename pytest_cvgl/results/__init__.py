"""Per-query outcomes, the metrics that derive from them, and the results file."""
