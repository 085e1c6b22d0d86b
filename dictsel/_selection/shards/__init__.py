"""Shards hold the supports of a slice of the samples, and answer for their gains."""
