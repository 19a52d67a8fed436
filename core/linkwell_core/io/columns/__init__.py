"""Decides what each column of a table is: by its header, checked against its content."""
