"""The ways to fit a Design."""
