"""Moves the chosen atoms to fit the data."""
