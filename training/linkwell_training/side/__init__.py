"""Prepares attributes and text for the re-ranker."""
