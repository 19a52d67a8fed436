"""Measures a server under load, on loopback."""
