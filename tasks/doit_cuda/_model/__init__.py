"""The values that the health layers pass to each other: GPUs, measurements, findings and records."""
