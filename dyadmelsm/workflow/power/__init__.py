"""Planning a study by simulating it."""
