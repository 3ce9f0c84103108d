"""Analyses of a Fit, whether it is native or Mplus's."""
