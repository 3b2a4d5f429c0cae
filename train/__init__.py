"""Data sets, the simulator, training and metrics."""
