"""The result of decoding: a state map, its latent model, the verdict and the file format."""

from decoders.abstraction.result import Abstraction

__all__ = ["Abstraction"]
