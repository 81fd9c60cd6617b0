"""The formula language: text to terms, and terms to columns."""
