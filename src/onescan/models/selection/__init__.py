"""Bayesian variable selection: priors, enumeration, samplers and what follows from them."""
