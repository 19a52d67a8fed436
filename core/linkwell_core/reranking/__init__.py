"""Turns a model's shortlist into probabilities: in its own order, or re-ranked by paths."""
