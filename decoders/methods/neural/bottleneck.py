"""The objective of the `inverse-model` baseline: an inverse model behind two bottlenecks."""

import torch
from torch import nn

from decoders.methods.neural.objectives import InverseModel
from decoders.methods.neural.training import Batch

INFORMATION_PRICE, COMMITMENT = 1e-3, 1.0
# The shares of the training between which each bottleneck closes, so that codes can form first.
GAUSSIAN_RAMP, DISCRETE_RAMP = (0.0, 0.3), (0.3, 0.5)
MEMORY = 0.9  # of the codebook's running means
LEAST_USE = 0.02  # of an even share of the codes


class BottleneckedInverseModel(InverseModel):
    """The log-likelihood of actions given noisy, quantised codes, less the bottlenecks' prices.

    Lamb et al., "Guaranteed Discovery of Control-Endogenous Latent States with Multi-Step Inverse
    Models". A code is drawn from a Gaussian, which pays for its divergence from the standard one,
    and is then replaced by the nearest of `n_entries` vectors. `codes` gives the Gaussians' means.
    """

    def __init__(self, width: int, n_codes: int, n_actions: int, n_entries: int) -> None:
        super().__init__(width, n_codes, n_actions)
        self.log_variance = nn.Linear(width, n_codes)
        self.codebook = Codebook(n_entries, n_codes)

    def forward(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        gaussian, discrete = (_ramp(batch.progress, *x) for x in (GAUSSIAN_RAMP, DISCRETE_RAMP))
        codes, log_variance = self.codes(outputs), self.log_variance(outputs).clamp(-10, 2)
        price = gaussian * INFORMATION_PRICE * divergence(codes, log_variance).mean()
        if self.training:
            codes = codes + gaussian * (log_variance / 2).exp() * torch.randn_like(codes)
        entries = self.codebook(codes.detach())
        price = price + discrete * COMMITMENT * (codes - entries).square().mean()
        # The head sees the entries, and its gradient passes straight through to the codes.
        return self.log_likelihood(codes + discrete * (entries - codes).detach(), batch) - price


class Codebook(nn.Module):
    """Vector quantisation. In training, each entry is a running mean of the codes nearest to it."""

    entries: torch.Tensor
    use: torch.Tensor

    def __init__(self, n_entries: int, n_codes: int) -> None:
        super().__init__()
        self.register_buffer("entries", torch.zeros(n_entries, n_codes))
        self.register_buffer("use", torch.zeros(n_entries))

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        """The nearest entry to each of the codes, (N, D) to (N, D)."""
        nearest = torch.cdist(codes, self.entries).argmin(dim=1)
        if self.training:
            self._follow(codes, nearest)
        return self.entries[nearest]

    def _follow(self, codes: torch.Tensor, nearest: torch.Tensor) -> None:
        chosen = nn.functional.one_hot(nearest, len(self.entries)).float()
        weights = (1 - MEMORY) * chosen / len(codes) * len(self.entries)
        sums = MEMORY * self.use[:, None] * self.entries + weights.T @ codes
        self.use = MEMORY * self.use + weights.sum(dim=0)
        # An idle entry starts again at some code, or the codebook would collapse to a few.
        drawn = codes[torch.randint(len(codes), self.use.shape, device=codes.device)]
        self.entries = torch.where(self.use[:, None] < LEAST_USE, drawn, sums / self.use[:, None])


def divergence(mean: torch.Tensor, log_variance: torch.Tensor) -> torch.Tensor:
    """KL(N(mean, variance) ‖ N(0, I)) for each row, (N, D) to (N,)."""
    return (mean.square() + log_variance.exp() - log_variance - 1).sum(dim=1) / 2


def _ramp(progress: float, start: float, end: float) -> float:
    return min(max((progress - start) / (end - start), 0), 1)
