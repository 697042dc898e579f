"""Tuning configs that reproduce stored solutions."""
