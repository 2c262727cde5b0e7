"""Runs benchmarks, on this machine or on a fleet."""
