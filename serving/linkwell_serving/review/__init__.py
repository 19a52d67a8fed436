"""The lists that a server offers for review: what may be missing, and what may be wrong."""
