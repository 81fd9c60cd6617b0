"""Who answered when: `DyadData` and its index."""
