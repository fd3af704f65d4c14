"""Learned encoders as an abstraction keeps them: arrays, and never code."""

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from decoders.support.chunking import chunks

MODULE_BATCH = 256
DAMPINGS = {"asinh": lambda x: 2 * np.arcsinh(x / 2), "size": lambda x: np.log(0.05 + np.abs(x))}


class Layers(NamedTuple):
    """A built-in network, which runs without PyTorch.

    Attributes:
        offset, scale: They standardise the vector of an observation.
        pixels: For a picture, the place in the vector of each (row, column, channel).
        convolutions: Weights as (in, rows, columns, out), biases, and the side of the blocks over
            which the maximum is then taken. A side of 0 means the whole picture.
        dense: Weights as (in, out), and biases. Every layer ends in a rectifier.
        damping: What is made of each standardised value: "asinh", which damps large ones, or
            "size", the logarithm of its size, since a state may show in how noisy a reading is.
    """

    offset: np.ndarray
    scale: np.ndarray
    pixels: np.ndarray | None
    convolutions: tuple[tuple[np.ndarray, np.ndarray, int], ...]
    dense: tuple[tuple[np.ndarray, np.ndarray], ...]
    damping: str | None = None

    @classmethod
    def damped(cls, sample: np.ndarray, damping: str) -> "Layers":
        """No layers yet, but the inputs for vectors like those of a sample."""
        deviation = sample.std(axis=0)
        scale = np.divide(1, deviation, out=np.zeros(len(deviation)), where=deviation > 0)
        return cls(np.median(sample, axis=0).astype(float), scale, None, (), (), damping)

    def inputs(self, vectors: np.ndarray) -> np.ndarray:
        standard = ((vectors - self.offset) * self.scale).clip(-1e6, 1e6).astype(np.float32)
        if self.damping is not None:
            return DAMPINGS[self.damping](standard)
        return standard if self.pixels is None else standard.take(self.pixels, axis=1)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        parts = chunks(len(vectors), vectors.shape[1] * (32 if self.convolutions else 1))
        return np.concatenate([self._forward(self.inputs(vectors[rows])) for rows in parts])

    def _forward(self, x: np.ndarray) -> np.ndarray:
        for weights, bias, side in self.convolutions:
            windows = sliding_window_view(x, weights.shape[1:3], axis=(1, 2))
            x = np.tensordot(windows, weights, 3) + bias
            x = np.maximum(_pooled(x, side) if side else x.max(axis=(1, 2)), 0)
        for weights, bias in self.dense:
            x = np.maximum(x @ weights + bias, 0)
        return x


def _pooled(x: np.ndarray, side: int) -> np.ndarray:
    rows, columns = x.shape[1] // side, x.shape[2] // side
    blocks = x[:, : rows * side, : columns * side].reshape(len(x), rows, side, columns, side, -1)
    return blocks.max(axis=2).max(axis=3)


@dataclass(frozen=True, eq=False)
class UserNetwork:
    """The trained weights of a user's `torch.nn.Module`, which takes observations of `shape`."""

    shape: tuple[int, ...]
    weights: dict[str, np.ndarray]
    module: Any = None

    def inputs(self, vectors: np.ndarray) -> np.ndarray:
        return vectors.reshape(-1, *self.shape).astype(np.float32)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        import torch

        tensors = [*self.module.parameters(), *self.module.buffers(), torch.empty(0)]
        parts = torch.from_numpy(self.inputs(vectors)).split(MODULE_BATCH)
        with torch.no_grad():
            outputs = [self.module(x.to(tensors[0].device)).reshape(len(x), -1) for x in parts]
        return torch.cat(outputs).float().cpu().numpy()

    def within(self, module: Any) -> "UserNetwork":
        """The weights, in a copy of a module like the one that was trained."""
        import torch

        module = copy.deepcopy(module)
        try:
            module.load_state_dict({k: torch.tensor(array) for k, array in self.weights.items()})
        except (RuntimeError, AttributeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise ValueError(f"the network is not like the one that was trained: {cause}") from None
        return replace(self, module=module.eval())


Network = Layers | UserNetwork


def network_to_tree(network: Network) -> dict[str, Any]:
    if isinstance(network, Layers):
        return network._asdict()
    return {"shape": network.shape, "weights": network.weights}


def network_from_tree(tree: dict[str, Any]) -> Network:
    return Layers(**tree) if "dense" in tree else UserNetwork(tree["shape"], tree["weights"])
