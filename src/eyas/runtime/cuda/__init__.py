"""The CUDA device. It is imported only when it is asked for."""
