"""Figures, tables and reports, built from results."""
