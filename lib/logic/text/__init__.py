"""Reading and writing logic files without disturbing their text."""
