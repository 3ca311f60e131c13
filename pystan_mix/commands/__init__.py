"""What each command does. `cli.py` imports these late, so that its help comes at once."""
