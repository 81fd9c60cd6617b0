"""One object, and one file, for each family of outcomes."""
