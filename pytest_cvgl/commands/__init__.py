"""The work of the `cvgl` commands that need images or users' code. Each loads only when run."""
