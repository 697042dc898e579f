"""Rule 10: bringing an edit over onto a base, by what the edited copy changes in its ancestor, `old`."""
