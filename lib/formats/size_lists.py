"""The former names of the readers in `calls` and `tables`."""

from tunemerge.formats.calls import read_workload as read_calls
from tunemerge.formats.tables import has_column, read_table

__all__ = ["has_column", "read_calls", "read_table"]
