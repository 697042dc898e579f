"""The vocabulary of GEMM tuning, free of any file format: sizes, hardware, data types, problems and calls."""
