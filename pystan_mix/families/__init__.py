"""One file for each law of y, and a base for each kind of y. `catalogue` finds them all."""
