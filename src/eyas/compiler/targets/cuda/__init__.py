"""The CUDA back end: kernels for NVIDIA GPUs, as PTX."""
