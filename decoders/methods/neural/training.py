"""Train a backbone on stretches of the training runs, and stop by the held-out ones."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from decoders.data.vectors import Layout
from decoders.encoders.networks import Network, isolated
from decoders.methods.neural.backbones import Backbone, BuiltIn, Users
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.features import Features
from decoders.support.chunking import chunks
from decoders.support.progress import track

STRETCHES, STRETCH = 24, 17  # in a batch, and observations in each
UPDATES, UPDATES_PER_STEP = 1_500, 0.25  # the second shortens the training on small logs
RATE, USERS_RATE, DECAY = 6e-3, 1e-3, 1e-2
CHECKS, PATIENCE, MOST_TESTED = 15, 5, 2_500
ROWS_AT_ONCE = 512


class Batch(NamedTuple):
    """Consecutive rows of runs. `steps` are those from which a step leads to the next row.

    `progress` is the share of the training that is done, and 1 for held-out rows.
    """

    steps: torch.Tensor
    action: torch.Tensor
    policy: torch.Tensor
    reward: torch.Tensor
    final: torch.Tensor
    progress: float


class Trained(NamedTuple):
    """The network as it is kept, and its outputs and the objective's codes for every row."""

    network: Network
    outputs: np.ndarray
    codes: np.ndarray


# From the width of the backbone's output, a module with `codes(outputs)` whose `forward(outputs,
# batch)` is to be maximised.
MakeObjective = Callable[[int], nn.Module]


def train(
    features: Features,
    layout: Layout,
    make_objective: MakeObjective,
    rng: np.random.Generator,
    network: Any,
    device: str | None,
    effort: float,
) -> Trained:
    if not 0 < effort < np.inf:
        raise ValueError(f"the effort must be a positive number, got {effort!r}")
    place = _device(device)
    with isolated(place, int(rng.integers(2**63))):
        backbone = BuiltIn(features, layout) if network is None else Users(network, layout, place)
        rows = _Rows(features, backbone, place)
        with torch.no_grad():
            width = backbone.to(place).eval()(rows.inputs[:2].to(place)).shape[1]
        objective: Any = make_objective(width).to(place)
        updates = effort * min(UPDATES, UPDATES_PER_STEP * len(features.training))
        rate = RATE if network is None else USERS_RATE
        _optimise(backbone, objective, rows, max(int(updates), CHECKS), rate, rng)
        with torch.no_grad():
            outputs = rows.outputs(slice(None))
            codes = objective.codes(outputs)
    if not (outputs.isfinite().all() and codes.isfinite().all()):
        raise ValueError("the network returned NaN or infinite values")
    return Trained(backbone.kept(), outputs.cpu().numpy(), codes.cpu().numpy())


def _optimise(
    backbone: Backbone,
    objective: nn.Module,
    rows: "_Rows",
    updates: int,
    rate: float,
    rng: np.random.Generator,
) -> None:
    """AdamW over one cycle. The weights end as they were when the held-out runs scored best."""
    model = nn.ModuleList([backbone, objective])
    learned = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(learned, rate, weight_decay=DECAY, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=updates + 1)
    tested = np.arange(rows.n_training, min(len(rows.inputs), rows.n_training + MOST_TESTED))
    best, kept, failures = -np.inf, None, 0
    for update in track(range(1, updates + 1), "Training the encoder", updates):
        starts = rng.integers(max(rows.n_training - STRETCH, 0) + 1, size=(STRETCHES, 1))
        at = (starts + np.arange(min(STRETCH, rows.n_training))).ravel()
        model.train()
        gain = objective(backbone(rows.inputs[at].to(rows.place)), rows.batch(at, update / updates))
        optimiser.zero_grad()
        (-gain).backward()
        nn.utils.clip_grad_norm_(learned, 1.0, foreach=True)
        optimiser.step()
        schedule.step()
        if update * CHECKS % updates < CHECKS and len(tested) > STRETCH:
            with torch.no_grad():
                model.eval()
                score = float(objective(rows.outputs(tested), rows.batch(tested)))
            failures = 0 if score > best else failures + 1
            if not failures:
                best, kept = score, copy.deepcopy(model.state_dict())
            # While the rate is high, the score can stall and then recover.
            if failures >= PATIENCE and update > updates / 2:
                break
    if kept is not None:
        model.load_state_dict(kept)
    model.eval()


class _Rows:
    """The training rows and then the held-out ones, as tensors."""

    def __init__(self, features: Features, backbone: Backbone, place: torch.device) -> None:
        self.backbone, self.place, self.n_training = backbone, place, len(features.training)
        parts = chunks(len(features.white), len(features.whitening.mean))
        self.inputs = torch.cat(
            [torch.from_numpy(backbone.inputs(features.read(p))) for p in parts]
        )
        runs = features.training, features.held_out
        self.action, self.reward, self.final = (
            np.concatenate([getattr(part, name) for part in runs])
            for name in ("action", "reward", "final")
        )
        self.reward /= np.abs(self.reward).max() or 1
        self.policy = np.concatenate(list(map(_by_row, runs, features.behaviour)))

    def batch(self, at: np.ndarray, progress: float = 1.0) -> Batch:
        steps = np.flatnonzero((self.action[at[:-1]] >= 0) & (np.diff(at) == 1))
        now = at[steps]
        numbers = self.policy[now], self.reward[now], self.final[now + 1]
        parts = steps, self.action[now], *(part.astype(np.float32) for part in numbers)
        return Batch._make([*(torch.from_numpy(part).to(self.place) for part in parts), progress])

    def outputs(self, at: np.ndarray | slice) -> torch.Tensor:
        parts = self.inputs[at].split(ROWS_AT_ONCE)
        return torch.cat([self.backbone(part.to(self.place)) for part in parts])


def _by_row(chains: Chains, policy: np.ndarray) -> np.ndarray:
    rows = np.zeros((len(chains), chains.n_actions), np.float32)
    rows[chains.steps] = policy
    return rows


def _device(name: str | None) -> torch.device:
    try:
        place = torch.device(name or "cpu")
        torch.zeros(1, device=place).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0][:200]
        raise ValueError(f"cannot use the device {name!r}: {cause}") from error
    return place
