"""Solvers for squared loss, which need only the rows' sufficient statistics."""
