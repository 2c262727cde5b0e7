"""Finds or downloads CUDA toolkits and host compilers."""
