"""REML, ML, quadrature and GEE, with small-sample inference."""
