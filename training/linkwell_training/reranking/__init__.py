"""Fits the re-ranker and the probabilities on validation facts, which the model has not seen."""
