"""The networks that are trained: small built-in ones, or a copy of the user's."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from decoders.data.vectors import Layout
from decoders.encoders.networks import Layers, Network, UserNetwork, float32_copy
from decoders.methods.vectors.features import Features

HIDDEN = 128
SMALLEST_PICTURE, MOST_CHANNELS = 12, 4
FIRST_KERNEL, KERNEL, FILTERS = 5, 3, (16, 64)
WIDEST_MAP = 12  # stages of convolution and pooling are added until the map is no wider


class BuiltIn(nn.Module):
    """Two hidden layers for vectors. Pictures first get convolutions and a global maximum."""

    def __init__(self, features: Features, layout: Layout) -> None:
        super().__init__()
        sample = features.read(slice(0, len(features.training), len(features.training) // 500 + 1))
        pixels, offset, deviation = _pixels(layout), sample.mean(axis=0), sample.std(axis=0)
        if pixels is not None:  # one scale for all places, so that a shape is the same anywhere
            offset, deviation = (np.full(layout.width, x) for x in (sample.mean(), sample.std()))
        scale = np.divide(1, deviation, out=np.zeros(layout.width), where=deviation > 0)
        self.blank = Layers(offset.astype(float), scale, pixels, (), ())
        self.convolutions = nn.ModuleList()
        self.sides: list[int] = []
        widths = [layout.width, HIDDEN, HIDDEN]
        if pixels is not None:
            size, channels, kernel = np.array(pixels.shape[:2]), pixels.shape[2], FIRST_KERNEL
            while not self.sides or (size.max() > WIDEST_MAP and size.min() > 2 * KERNEL + 1):
                self.convolutions.append(nn.Conv2d(channels, FILTERS[0], kernel))
                self.sides.append(2)
                size, channels, kernel = (size - kernel + 1) // 2, FILTERS[0], KERNEL
            self.convolutions.append(nn.Conv2d(channels, FILTERS[1], KERNEL, bias=False))
            # A bias for each place lets a filter learn where it matters, if it does.
            self.places = nn.Parameter(torch.zeros(FILTERS[1], *(size - KERNEL + 1)))
            widths = [FILTERS[1], HIDDEN]
        self.dense = nn.ModuleList(map(nn.Linear, widths, widths[1:]))
        self.inputs = self.blank.inputs

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.convolutions:
            x = x.permute(0, 3, 1, 2)
            for convolution, side in zip(self.convolutions, self.sides, strict=False):
                x = nn.functional.max_pool2d(convolution(x), side).relu()
            x = self.convolutions[-1](x) + self.places
            x = nn.functional.max_pool2d(x, x.shape[2:]).flatten(1).relu()
        for layer in self.dense:
            x = layer(x).relu()
        return x

    def kept(self) -> Network:
        convolutions = []
        for layer, side in zip(self.convolutions, [*self.sides, 0], strict=False):
            bias = layer.bias if side else self.places.permute(1, 2, 0)
            convolutions.append((_array(layer.weight.permute(1, 2, 3, 0)), _array(bias), side))
        dense = tuple((_array(layer.weight.T), _array(layer.bias)) for layer in self.dense)
        return self.blank._replace(convolutions=tuple(convolutions), dense=dense)


class Users(nn.Module):
    """A copy of the user's module, which gets the observations in their own shape, as floats."""

    def __init__(self, module: Any, layout: Layout, place: torch.device) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise ValueError(f"the network must be a torch.nn.Module, not {type(module).__name__}")
        self.module, self.shape = float32_copy(module, place), _shape(layout)
        self.inputs = UserNetwork(self.shape, {}).inputs
        self.fixed = list(_fixed_parts(self.module))

    def train(self, mode: bool = True) -> "Users":
        super().train(mode)
        for part in self.fixed:
            # cuDNN passes gradients through a recurrent layer in training mode only.
            if not isinstance(part, nn.RNNBase):
                part.training = False
        return self

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        try:
            output = self.module(x)
        except (RuntimeError, TypeError, IndexError) as error:
            cause = " ".join(str(error).split())
            message = f"the network fails on a batch of shape {tuple(x.shape)}: {cause}"
            raise ValueError(message) from error
        if not isinstance(output, torch.Tensor) or output.shape[:1] != x.shape[:1]:
            raise ValueError("the network must return a tensor with one row for each observation")
        return output.reshape(len(x), -1).float()

    def kept(self) -> Network:
        weights = {name: _array(tensor) for name, tensor in self.module.state_dict().items()}
        return UserNetwork(self.shape, weights, self.module.eval())


Backbone = BuiltIn | Users


def _fixed_parts(module: nn.Module) -> Iterator[nn.Module]:
    """The layers that stay in evaluation mode: those that came in it, and the frozen ones.

    In training mode, even a frozen layer would move its running statistics or drop units out.
    """
    learned = [parameter.requires_grad for parameter in module.parameters()]
    is_all_learned = bool(learned) and all(learned)
    for part in module.modules():
        if not part.training:
            yield part
        # Statistics without parameters cannot be frozen, so they count as such if anything is.
        has_state = bool([*part.parameters(), *part.buffers()])
        if has_state and not is_all_learned and not any(p.requires_grad for p in part.parameters()):
            yield from part.modules()


def _shape(layout: Layout) -> tuple[int, ...]:
    is_array = isinstance(layout.form, np.ndarray) and layout.form.ndim > 1
    return layout.form.shape[1:] if is_array else (layout.width,)


def _pixels(layout: Layout) -> np.ndarray | None:
    """Where each (row, column, channel) is in the vector, if the observation is one picture."""
    shape = _shape(layout)
    places = np.arange(math.prod(shape)).reshape(shape)
    if len(shape) == 2:
        places = places[..., None]
    elif len(shape) == 3 and shape[0] <= MOST_CHANNELS < shape[2]:
        places = places.transpose(1, 2, 0)
    is_picture = places.ndim == 3 and min(places.shape[:2]) >= SMALLEST_PICTURE
    return places if is_picture else None


def _array(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
