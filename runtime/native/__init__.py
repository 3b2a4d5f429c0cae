"""The C frame loop and its binding."""
