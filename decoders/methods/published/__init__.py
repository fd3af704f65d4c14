"""The two-phase decoder, as its authors describe it."""
