"""Compiled libraries, whoever built them. Nothing here needs logic."""
