"""Matches the entities of two graphs, from their structure and some known pairs."""
