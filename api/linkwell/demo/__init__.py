"""A tour of linkwell on a small built-in graph."""
