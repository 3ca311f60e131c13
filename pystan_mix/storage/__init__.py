"""The saved file, and the steps from its earlier formats."""
