"""Three-way merging: bringing what one copy of a tree changed into another, with and without git."""
