"""What the fixed effects say at chosen values of the predictors: slopes, means and surfaces."""
