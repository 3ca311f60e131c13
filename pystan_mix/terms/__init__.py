"""One file for each kind of term. `catalogue` finds them all, and saves them with a fit."""
