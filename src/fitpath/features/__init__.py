"""Encodings, bases and a fold's design: from a table's rows to a solver's inputs."""
