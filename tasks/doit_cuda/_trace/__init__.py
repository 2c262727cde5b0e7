"""Observes what a build reads, and tells whether that has changed."""
