"""What follows from the posterior over models: PIPs, coefficients, predictions, credible sets."""
