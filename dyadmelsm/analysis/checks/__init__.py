"""Whether a model and its priors suit the data."""
