"""Scoring one model on one dataset. `Evaluation` leads, and the other modules serve it."""
