"""Sparse codes on fixed atoms."""
