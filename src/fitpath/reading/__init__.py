"""Reading files, typing their columns, and the built-in data sets."""
