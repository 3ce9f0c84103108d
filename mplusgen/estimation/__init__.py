"""The likelihood, its maximisation, information matrices and the Fit."""
