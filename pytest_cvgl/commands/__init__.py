"""The work of each `cvgl` command."""
