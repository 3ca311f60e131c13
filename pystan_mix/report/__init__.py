"""Figures and the HTML page. Draws values, and samples nothing."""
