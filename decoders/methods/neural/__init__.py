"""Learn an encoder with PyTorch. `decoder.py` hands its features to the route of `rich`."""
