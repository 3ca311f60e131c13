"""Several posteriors, pooled by how they predict rows that they did not see."""
