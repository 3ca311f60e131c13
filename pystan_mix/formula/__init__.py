"""Formulas: reading one, and completing it with what the groups and the time call for."""
