"""The compiled part: walks over the graph, the scan of the table, and the re-ranker's products."""
