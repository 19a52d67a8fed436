"""Finds the known facts that the rest of the graph speaks against."""
