"""Niantic's SPZ: a few bytes for each value, compressed by gzip or Zstandard."""
