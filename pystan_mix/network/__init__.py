"""The l1-ball network: its model, its coupling and its samplers."""
