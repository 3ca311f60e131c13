"""The truncated Gaussian process: its Hermite basis, sufficient statistics and posterior."""
