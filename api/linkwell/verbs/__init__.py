"""The public functions. Each imports what it needs on first use, so serving never loads torch."""
