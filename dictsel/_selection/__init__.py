"""Chooses atoms among candidates."""
