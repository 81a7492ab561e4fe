"""Exporting a fitted model as standard-library Python or as SQL, from one expression graph."""
