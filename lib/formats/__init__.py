"""The files that users bring besides logic."""
