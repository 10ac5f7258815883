"""The front end for PyTorch's graphs of ATen ops. Only `sources` works without PyTorch."""
