"""Facts split for training, and their batches."""
