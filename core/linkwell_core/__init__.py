"""What training and serving share, in NumPy."""
