"""The public functions: they take paths or DataFrames and call the layers below."""
