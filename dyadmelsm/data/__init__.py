"""Reading data, and knowing who answered when."""
