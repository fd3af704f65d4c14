"""What the networks are trained to maximise."""

import torch
from torch import nn

from decoders.methods.neural.training import Batch

RIDGE = 1e-3
INVERSE_HIDDEN = 64
CENTRED_WEIGHT = 0.2


class ActionCentred(nn.Module):
    """Σ_a ‖mean[u_a · (1, z) z′ᵀ]‖², plus like terms for rewards and endings.

    The codes z are whitened, and u_a = 1[a] − π(a | x).
    It is the linear projection's statistic, and whatever no action moves adds nothing to it. With
    one action, u is 1: the score of Wu and Noé, "Variational Approach for Learning Markov
    Processes from Time Series Data".
    """

    def __init__(self, width: int, n_codes: int) -> None:
        super().__init__()
        self.codes = nn.Linear(width, n_codes)

    def forward(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        codes = _whitened(self.codes(outputs))
        before, after = (
            nn.functional.pad(codes[batch.steps], (1, 0), value=1),
            codes[batch.steps + 1],
        )
        n_actions = batch.policy.shape[1]
        taken = nn.functional.one_hot(batch.action, n_actions).float()
        surprise = taken - batch.policy if n_actions > 1 else taken
        surprise = surprise / _size(surprise)
        gain = _squared_mean((surprise[:, :, None] * before[:, None]).flatten(1), after)
        reward, final = (x[:, None] - x.mean() for x in (batch.reward, batch.final))
        paid = _squared_mean(taken * reward / _size(reward), before[:, 1:])
        return n_actions * (gain + paid) + _squared_mean(final / _size(final), after)


class InverseModel(nn.Module):
    """The log-likelihood of an action, given the codes before it and up to a few steps after it.

    Lamb et al., "Guaranteed Discovery of Control-Endogenous Latent States with Multi-Step Inverse
    Models", with continuous codes, and with the behaviour policy as the prior.
    """

    def __init__(self, width: int, n_codes: int, n_actions: int, longest_gap: int = 4) -> None:
        super().__init__()
        self.codes = nn.Linear(width, n_codes)
        self.before, self.after = (nn.Linear(n_codes, INVERSE_HIDDEN) for _ in range(2))
        self.gap = nn.Embedding(longest_gap, INVERSE_HIDDEN)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(INVERSE_HIDDEN, n_actions))
        nn.init.zeros_(self.gap.weight)

    def forward(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.log_likelihood(self.codes(outputs), batch)

    def log_likelihood(self, codes: torch.Tensor, batch: Batch) -> torch.Tensor:
        steps = batch.steps
        gaps = torch.arange(len(self.gap.weight), device=steps.device)
        later = nn.functional.pad(steps, (0, len(gaps)), value=-1).unfold(0, len(gaps), 1)[:-1]
        first, gap = (later == steps[:, None] + gaps).nonzero().T
        before, after = self.before(codes)[steps[first]], self.after(codes)[steps[first] + gap + 1]
        log_odds = self.head(before + after + self.gap(gap)) + batch.policy[first].log()
        losses = nn.functional.cross_entropy(log_odds, batch.action[first], reduction="sum")
        return -losses / max(len(steps), 1)


class Control(nn.Module):
    """Both objectives, each with codes of its own.

    The action-centred one finds the state from a cold start, even in clutter, but also rewards its
    products with slow distractors. The likelihood of the action starts slowly, and does not.
    """

    def __init__(self, width: int, n_codes: int, n_actions: int) -> None:
        super().__init__()
        self.centred = ActionCentred(width, n_codes)
        self.inverse = InverseModel(width, n_codes, n_actions, longest_gap=2)

    def codes(self, outputs: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.inverse.codes(outputs), self.centred.codes(outputs)], dim=1)

    def forward(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return CENTRED_WEIGHT * self.centred(outputs, batch) + self.inverse(outputs, batch)


def _whitened(codes: torch.Tensor) -> torch.Tensor:
    centred = codes - codes.mean(dim=0)
    # A ridge in the codes' own scale keeps the factor defined, however large they grow.
    centred = centred / _size(centred) * codes.shape[1] ** 0.5
    ridge = RIDGE * torch.eye(codes.shape[1], device=codes.device)
    factor = torch.linalg.cholesky_ex(centred.T @ centred / len(codes) + ridge)[0]
    return torch.linalg.solve_triangular(factor, centred.T, upper=False).T


def _size(rows: torch.Tensor) -> torch.Tensor:
    """The root mean square of the rows' lengths."""
    return (rows.square().sum() / max(len(rows), 1) + 1e-12).sqrt()


def _squared_mean(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """‖mean[left · rightᵀ]‖², less the products of each step with itself, which are only bias."""
    own = left.square().sum(dim=1) @ right.square().sum(dim=1)
    return ((left.T @ right).square().sum() - own) / max(len(left) * (len(left) - 1), 1)
