"""What only a likelihood fit is asked."""
