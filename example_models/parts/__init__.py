"""What several example models share."""
