"""Entities that a model has not learnt: they get a row from their facts, or do without."""
