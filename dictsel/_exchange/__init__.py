"""Lets chosen atoms give way to better candidates, after the rounds."""
