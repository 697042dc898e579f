"""Logic files as frozen records."""
