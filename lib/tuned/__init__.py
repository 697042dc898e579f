"""Tuned folders: the record, the results that add to it, and the library that is built from it."""
