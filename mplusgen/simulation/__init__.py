"""Simulated data, and Monte Carlo studies of the statistics."""
