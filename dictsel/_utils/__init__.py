"""Helpers that know nothing of dictionaries' uses: checks, rows, atoms and threads."""
