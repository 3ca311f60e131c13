"""The posteriors p_0, ..., p_N in turn: by sequential Monte Carlo, or by enumeration."""
