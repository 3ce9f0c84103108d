"""Reading Mplus output and saved files."""
