"""Say what to track and get stable IDs for it."""
