"""Benchmarks that run saytrack beside its peers: `python -m bench`."""
