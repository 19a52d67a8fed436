"""The command line: parses options, calls a verb, prints its result."""
