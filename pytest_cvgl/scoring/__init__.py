"""Loading batches, running the model, and turning its output into per-query outcomes."""
