"""Latent Gaussian models under any family: a line, a covariance's terms, and Laplace's method."""
