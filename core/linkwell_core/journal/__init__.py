"""The log of the facts that were added to a served graph, and retracted from it."""
