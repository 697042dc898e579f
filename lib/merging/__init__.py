"""The rules of a merge: which file a partial belongs to, which row wins, and what is pruned."""
