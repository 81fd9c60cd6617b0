"""The mathematics of the model, written once for NumPy and PyTensor."""
