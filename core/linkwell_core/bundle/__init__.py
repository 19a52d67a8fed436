"""The folder that export writes and serving reads."""
