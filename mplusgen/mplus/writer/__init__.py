"""Writing Mplus input, its data file and the native listing."""
