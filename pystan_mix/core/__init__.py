"""The plain, immutable values that every model shares."""
