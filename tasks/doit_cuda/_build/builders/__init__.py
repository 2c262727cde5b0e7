"""A builder for each build system in systems.py, and what the builders share."""
