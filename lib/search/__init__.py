"""The search for faster installed kernels, which runs on the GPU."""
