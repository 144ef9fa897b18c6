"""The adapter's contract, and every call that is made to a model."""
