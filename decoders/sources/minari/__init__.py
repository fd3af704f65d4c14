"""Minari datasets, read straight from their files."""
