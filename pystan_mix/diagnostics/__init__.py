"""ArviZ's statistics, and the verdicts drawn from them. Takes values, and knows no model."""
