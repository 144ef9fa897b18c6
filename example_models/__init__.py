"""Example adapters, written against the public API alone."""
