"""The objects that users hold. They coordinate and compute nothing."""
