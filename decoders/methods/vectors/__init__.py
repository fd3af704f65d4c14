"""Decode vectors and images that never repeat. `decoder.py` puts the steps together."""
