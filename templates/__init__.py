"""Jinja templates. They lay out text; Python computes it."""
