"""Fitting new tuning to an installed library, so that it works with the installed code objects."""
