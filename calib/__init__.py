"""Fits the tables that export and runtime apply: INT8 ranges and similarity calibration."""
