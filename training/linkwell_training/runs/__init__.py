"""A run's settings, its folder, and the job that fills it."""
