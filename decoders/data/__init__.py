"""The forms of logged data: batches, episodes and counts."""
