"""Merge ROCm GEMM tuning results into checked, reproducible releases."""
