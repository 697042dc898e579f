"""Compiled solution libraries: the tree, its writer and its reader."""
