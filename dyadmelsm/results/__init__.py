"""Tables and diagnostics from labelled draws."""
