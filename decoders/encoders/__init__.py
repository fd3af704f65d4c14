"""Encoders: from an observation to the probability of each state."""
