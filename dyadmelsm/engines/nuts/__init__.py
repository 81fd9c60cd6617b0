"""The fast path: NUTS on the compiled density."""
