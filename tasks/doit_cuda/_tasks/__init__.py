"""The top layer, which is the only one that knows doit."""
