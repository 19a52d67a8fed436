"""Opens any source as files, and a file as rows. Nothing here knows what a column means."""
