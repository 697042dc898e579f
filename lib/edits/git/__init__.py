"""Logic in a git repository: the merge driver, the readable diff, and the history of a size."""
