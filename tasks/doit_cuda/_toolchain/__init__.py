"""Finds or downloads a CUDA toolkit and the host compilers, and chooses the GPU architectures."""
