"""Gets things from outside the project: downloads, the folders that all projects share, and pip's programs."""
