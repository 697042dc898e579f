"""The runtime's choice of a kernel, worked out without a GPU."""
