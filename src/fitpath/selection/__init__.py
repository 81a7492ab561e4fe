"""Folds, metrics, the choice of a point on a path, and intervals."""
