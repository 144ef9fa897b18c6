"""`cvgl-train`: training the example models."""
