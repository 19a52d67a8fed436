"""Measures answers against held-out facts."""
