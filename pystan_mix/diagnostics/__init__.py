"""ArviZ's statistics, and the verdicts drawn from them. Takes DataTrees; knows no model."""
