"""Names and facts, and their indexes."""
