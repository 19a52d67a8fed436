"""Side information: what a re-ranker knows of entities beside their links."""
