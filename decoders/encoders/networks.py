"""Learned encoders as an abstraction keeps them: arrays, and never code."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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

        with isolated(place := _place_of(self.module)), torch.no_grad():
            parts = torch.from_numpy(self.inputs(vectors)).split(MODULE_BATCH)
            outputs = [self.module(x.to(place)).reshape(len(x), -1) for x in parts]
        return torch.cat(outputs).float().cpu().numpy()

    def within(self, module: Any) -> "UserNetwork":
        """The weights, in a copy of a module like the one that was trained."""
        import torch

        try:
            with isolated(place := _place_of(module)):
                module = float32_copy(module, place)
                module.load_state_dict({k: torch.tensor(x) for k, x in self.weights.items()})
        except (RuntimeError, AttributeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise ValueError(f"the network is not like the one that was trained: {cause}") from None
        return replace(self, module=module.eval())


Network = Layers | UserNetwork


@contextmanager
def isolated(place: Any, seed: int = 0) -> Iterator[None]:
    """Run PyTorch on the device `place` with its default settings and seeded generators.

    Gradients are on, autocasting is off, and new tensors are `float32` on the CPU. The caller's
    settings and generators are put back afterwards.
    """
    import torch

    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in {"cpu", place.type}:
            if torch.amp.is_autocast_available(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device().type != "cpu":  # only then, since it slows every operation
            stack.enter_context(torch.device("cpu"))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)

        # torch.manual_seed would also reseed the devices that are not in use, and not put back.
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if place.type != "cpu":
            backend = getattr(torch, place.type)
            stack.callback(backend.set_rng_state, backend.get_rng_state(place), place)
            backend.set_rng_state(torch.Generator(place).manual_seed(seed).get_state(), place)
        yield


def float32_copy(module: Any, place: Any) -> Any:
    """A `float32` copy of a module on `place`. Half precision would lose small updates."""
    import torch

    module = copy.deepcopy(module).float().to(place)
    for part in module.modules():
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor):  # a constant that is not registered as a buffer
                dtype = torch.float32 if value.is_floating_point() else value.dtype
                vars(part)[name] = value.to(place, dtype)
    return module


def _place_of(module: Any) -> Any:
    import torch

    tensors = [*module.parameters(), *module.buffers()]
    return tensors[0].device if tensors else torch.device("cpu")


def network_to_tree(network: Network) -> dict[str, Any]:
    if isinstance(network, Layers):
        return network._asdict()
    return {"shape": network.shape, "weights": network.weights}


def network_from_tree(tree: dict[str, Any]) -> Network:
    return Layers(**tree) if "dense" in tree else UserNetwork(tree["shape"], tree["weights"])
