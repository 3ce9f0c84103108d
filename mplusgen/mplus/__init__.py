"""Everything that knows Mplus: its language, its output and its conventions."""
