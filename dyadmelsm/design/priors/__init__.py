"""Default and stated priors."""
