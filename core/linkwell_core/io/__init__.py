"""Reads and writes users' files. Reading opens a source, decides what each column is, checks that
the result looks like a graph, and reports.
"""
