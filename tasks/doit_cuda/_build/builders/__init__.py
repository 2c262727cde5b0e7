"""One file for each build system, behind the protocol in builder.py."""
