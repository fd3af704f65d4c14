"""Judging an answer, whatever method gave it: one held-out score, and the checks."""
