"""Watching what a program reads and writes, and telling later whether any of it has changed."""
