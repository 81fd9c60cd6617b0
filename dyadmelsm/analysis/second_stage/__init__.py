"""Later outcomes, regressed on persons' effects."""
