"""Reading Mplus input."""
