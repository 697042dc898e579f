"""Reading and editing an installed library, whose code objects stay as they are."""
