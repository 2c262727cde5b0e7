"""The one way out of the launcher's own work."""


class Unsupported(Exception):
    """nvcc is to run as it is. The argument is the reason, and follows the word "because"."""
