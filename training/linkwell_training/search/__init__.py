"""Searches for the best model within a time limit."""
