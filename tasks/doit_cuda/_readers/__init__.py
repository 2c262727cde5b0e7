"""Turns text into facts, with a file for each format."""
