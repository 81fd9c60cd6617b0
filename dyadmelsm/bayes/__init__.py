"""Bayesian fitting: the fast path, and the plain PyMC model that it equals."""
