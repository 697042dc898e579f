"""What changed between two versions of a tree, and whether that may ship."""
