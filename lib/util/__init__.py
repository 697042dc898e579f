"""What any program needs: errors, files, locks, the cache and wording."""
