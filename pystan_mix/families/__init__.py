"""One file for each law of y. `kinds` has what several share, and `catalogue` finds them all."""
