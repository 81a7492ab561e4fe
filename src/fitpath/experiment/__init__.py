"""One run: typed settings in, a Result out."""
