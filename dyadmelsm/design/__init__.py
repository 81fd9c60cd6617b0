"""The Design, which stands between the formulas and every engine."""
