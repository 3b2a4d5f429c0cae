"""Trains the MEX paper's own model."""
