"""Entry point of `python -m export`."""
