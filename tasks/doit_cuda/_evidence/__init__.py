"""Runs on disk: those in Outputs/runs/, and the logs that a user names."""
