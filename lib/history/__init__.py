"""The folder of remembered measurements. `docs/history.md` gives its format."""
