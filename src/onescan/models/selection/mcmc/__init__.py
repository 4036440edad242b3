"""Markov chain Monte Carlo over models, and the search for modes that feeds it."""
