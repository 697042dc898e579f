"""The workflow's output folder, and the releases in it."""
