"""Logic files as typed records, read and written without disturbing their text."""
