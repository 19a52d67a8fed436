"""Reads what users bring, in every format, and writes tables."""
