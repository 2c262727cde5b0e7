"""What a benchmark declares, our own two, and the readers of their output."""
