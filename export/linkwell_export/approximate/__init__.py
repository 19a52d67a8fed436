"""Faster forms of a model, each kept only where it does no harm."""
