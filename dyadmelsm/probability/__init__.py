"""What all families build on: parameters, their priors, and densities for NumPy and PyTensor."""
