"""The ways to start a command on a node."""
