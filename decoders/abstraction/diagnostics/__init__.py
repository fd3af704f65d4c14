"""The checks that turn held-out scores into a verdict. `examination.py` runs them."""
