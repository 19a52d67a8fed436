"""Keeps a served graph in step with its journal."""
