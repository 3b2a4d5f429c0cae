"""Everything that runs on the device. Nothing here imports torch."""
