"""One file for each law of y."""
