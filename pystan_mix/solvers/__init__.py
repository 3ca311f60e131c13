"""Ways to find the posterior of a model's coefficients. They know no term or family by name."""
