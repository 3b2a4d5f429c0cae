"""Runs CUDA source on the CPU, and stands in for CuPy and TensorRT on host memory."""
