"""The torch definitions: the reference for every faster path."""
