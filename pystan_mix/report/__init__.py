"""Figures and the HTML page. Takes results, and samples nothing."""
