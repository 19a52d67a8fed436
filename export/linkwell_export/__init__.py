"""Turns a run into a bundle, checked through the real predictor."""
