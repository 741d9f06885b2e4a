"""What every analysis starts from: `records` as NumPy columns, text as `labels`, and walks of a `forest`."""
