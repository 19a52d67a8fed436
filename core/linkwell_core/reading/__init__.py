"""Reads what users bring: facts, queries, labels and pairs, in every format."""
