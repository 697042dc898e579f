"""The faults of one tree or library."""
