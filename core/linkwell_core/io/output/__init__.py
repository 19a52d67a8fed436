"""Writes tables, in the format that a file's extension names."""
