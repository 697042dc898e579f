"""Asking rocblas-bench."""

from tunemerge.search.hipblaslt import HipblasltBench as RocblasBench

__all__ = ["RocblasBench"]
