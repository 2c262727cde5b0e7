"""The launcher: a program of its own that runs one `nvcc -c` as a graph of its phases, and keeps each one's result.

It starts once for each compile, so it imports only the standard library and the light parts of _core.
"""
