"""Time and memory on large graphs and long files."""
