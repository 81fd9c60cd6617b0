"""What every package needs, and what knows nothing of dyads."""
