"""Solvers for smooth losses, whose gradients read every row."""
