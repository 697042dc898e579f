"""Deriving the logic of one data type from that of another."""
