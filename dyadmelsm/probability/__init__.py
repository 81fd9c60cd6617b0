"""Densities that several families share, written once for NumPy and PyTensor."""
