"""The path of a query: from ids to ordered answers, for any scorer."""
