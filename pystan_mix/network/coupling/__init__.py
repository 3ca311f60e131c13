"""The joint law of the weights and xi: its two conditionals, and their curvature."""
