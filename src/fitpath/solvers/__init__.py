"""Each solver returns a path: a sequence of models of increasing complexity."""
