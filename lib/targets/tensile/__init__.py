"""The targets for rocBLAS."""
