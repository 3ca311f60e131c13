"""Ensembles of trees, which sharpen a stack's predictions and have no posterior."""
