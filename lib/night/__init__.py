"""The stages of a nightly run, as the workflow's scripts call them."""
