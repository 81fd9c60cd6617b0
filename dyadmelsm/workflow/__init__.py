"""What works on several fits or models."""
