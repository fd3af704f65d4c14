"""The ways to find states. `table.py` names them all."""
