"""What a run tells its owner about how far to trust it."""
