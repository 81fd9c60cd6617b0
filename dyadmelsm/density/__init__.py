"""From parameters to each row's distribution, written once for NumPy and PyTensor."""
