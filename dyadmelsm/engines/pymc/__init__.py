"""The same model in PyMC and in Bambi."""
