"""From logic to a library: translate each file, plan the whole, then write each file and read it back."""
