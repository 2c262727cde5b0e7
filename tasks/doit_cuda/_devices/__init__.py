"""Asks this machine's driver and kernel about its GPUs."""
