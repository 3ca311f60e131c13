"""The sequence of network posteriors, updated row by row. For normal noise only."""
