"""Fits and measures how entities that the model has not learnt are answered."""
