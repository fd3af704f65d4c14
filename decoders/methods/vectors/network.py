"""A small network, trained in NumPy, whose codes keep only what actions move and rewards follow.

Its objective is the multi-step inverse model of Lamb et al., "Guaranteed Discovery of
Control-Endogenous Latent States with Multi-Step Inverse Models". Noise on the codes, and a price
on their size, squeeze out whatever is not needed, so that each state forms one tight cloud.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from decoders.encoders.networks import Layers
from decoders.encoders.scorer import softmax
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.features import Features
from decoders.support.whitening import Whitening

MOST_INPUTS, HIDDEN, N_CODES, HEAD = 160, (128, 64), 16, 64
STRETCHES, STRETCH, LONGEST_GAP = 24, 17, 3  # runs in a batch, their length, and the steps ahead
FAINT, JITTER = 1.5, 0.12  # in deviations of a column, and of an input
NOISE, PRICE = 0.5, 0.0005
MOST_UPDATES, STEPS_AN_UPDATE, RATE, DECAY = 2_000, 8, 0.01, 0.3

Weights = dict[str, np.ndarray]


class Batch(NamedTuple):
    """The questions that a batch of codes must answer.

    Attributes:
        before, after, gap: Pairs of rows, and how many steps lie between them, less one.
        answer, prior: The action after the first of each pair, and its log-odds beforehand. In a
            log without actions: whether the second row was swapped for a random one.
        acts, acted, outcome: Rows, their action, and its level of reward with the ending.
    """

    before: np.ndarray
    after: np.ndarray
    gap: np.ndarray
    answer: np.ndarray
    prior: np.ndarray
    acts: np.ndarray
    acted: np.ndarray
    outcome: np.ndarray


class Questions:
    """Draws batches from some runs. `policy` is the logger's, as in `Behaviour`."""

    def __init__(self, chains: Chains, policy: np.ndarray) -> None:
        self.chains, self.n_answers = chains, max(chains.n_actions, 2)
        self.prior = np.zeros((len(chains), self.n_answers), np.float32)
        self.prior[chains.steps] = np.log(policy)
        outcome = 2 * chains.level + np.roll(chains.final, -1) * (chains.action >= 0)
        self.outcome = np.unique(outcome, return_inverse=True)[1]
        self.n_outcomes = int(self.outcome.max()) + 1

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, Batch]:
        """Some stretches of rows, and the batch whose rows count among those."""
        length = min(STRETCH, len(self.chains))
        rows = (
            rng.integers(len(self.chains) - length + 1, size=(STRETCHES, 1)) + np.arange(length)
        ).ravel()
        action, acted = self.chains.action[rows], self.chains.acted[rows]
        leads_on = (action >= 0) & (np.arange(len(rows)) % length < length - 1)
        reaches = np.logical_and.accumulate([np.roll(leads_on, -k) for k in range(LONGEST_GAP)])
        gap, before = np.nonzero(reaches)
        after, answer = before + gap + 1, action[before]
        if self.chains.n_actions == 1:
            answer = rng.integers(2, size=len(before))
            after = np.where(answer, rng.integers(len(rows), size=len(before)), after)
        acts = np.flatnonzero((acted >= 0) & (self.n_outcomes > 1))
        prior, outcome = self.prior[rows[before]], self.outcome[rows[acts]]
        return rows, Batch(before, after, gap, answer, prior, acts, acted[acts], outcome)


def trained(features: Features, rng: np.random.Generator) -> tuple[Features, np.ndarray]:
    """The features of a network's last hidden layer, and its codes for every row."""
    n_rows, n_training = len(features.white), len(features.training)
    front = Layers.damped(features.read(slice(0, n_training, n_training // 2_000 + 1)), "asinh")

    def read(rows: slice) -> np.ndarray:
        return front.inputs(features.read(rows))

    whitening = Whitening.fit(read, n_training, MOST_INPUTS)
    # Faint directions are mostly noise, which a network would learn by heart.
    whitening = replace(
        whitening, basis=whitening.basis * whitening.spread / np.hypot(whitening.spread, FAINT)
    )
    inputs = whitening.apply(read, n_rows)
    w = _optimised(inputs, Questions(features.training, features.behaviour.training), rng)

    first = (whitening.basis @ w["w0"]).astype(np.float32)
    dense = (first, w["b0"] - (whitening.mean @ first).astype("f")), (w["w1"], w["b1"])
    hidden = np.maximum(np.maximum(inputs @ w["w0"] + w["b0"], 0) @ w["w1"] + w["b1"], 0)
    return features.through(front._replace(dense=dense), hidden), hidden @ w["w2"] + w["b2"]


def _optimised(inputs: np.ndarray, questions: Questions, rng: np.random.Generator) -> Weights:
    """AdamW, over one cycle of the rate. The bottleneck closes over the first half."""
    weights = first_weights(inputs.shape[1], questions, rng)
    # The weights become views of one array, which is updated at once.
    flat = np.concatenate([array.ravel() for array in weights.values()])
    parts = iter(np.split(flat, np.cumsum([array.size for array in weights.values()])))
    weights = {name: next(parts).reshape(array.shape) for name, array in weights.items()}
    jitter = JITTER * rng.standard_normal(inputs.shape, np.float32)
    mean, square = np.zeros((2, len(flat)), np.float32)
    n_updates = min(MOST_UPDATES, len(questions.chains) // STEPS_AN_UPDATE) + 1
    for update in range(1, n_updates + 1):
        done, (rows, batch) = update / n_updates, questions.draw(rng)
        closed = min(2 * done, 1)
        noise = rng.standard_normal((len(rows), N_CODES), np.float32) * np.float32(NOISE * closed)
        shaken = inputs[rows] + jitter[rng.integers(len(inputs), size=len(rows))]
        slopes = gradient(weights, shaken, batch, noise, PRICE * closed)[1]
        slope = np.concatenate([slopes[name].ravel() for name in weights])
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope**2 - square)
        rate = np.float32(RATE * min(done / 0.2, (1 - done) / 0.8))
        flat -= rate * (mean / (np.sqrt(square / (1 - 0.99**update)) + 1e-8) + DECAY * flat)
    return weights


def first_weights(width: int, questions: Questions, rng: np.random.Generator) -> Weights:
    """Random matrices (in, out), and biases of zero."""
    sizes, n_actions = (width, *HIDDEN, N_CODES), questions.chains.n_actions
    matrices = {f"w{k}": sizes[k : k + 2] for k in range(3)} | {"sides": (N_CODES, 3 * HEAD)}
    matrices |= {"answers": (HEAD, questions.n_answers), "outcomes": (HEAD, questions.n_outcomes)}
    biases = {f"b{k}": (sizes[k + 1],) for k in range(3)} | {"gaps": (LONGEST_GAP, HEAD)}
    biases |= {"actions": (n_actions, HEAD), "usual": (questions.n_outcomes,)}
    weights = {name: rng.normal(0, shape[0] ** -0.5, shape) for name, shape in matrices.items()}
    weights |= {name: np.zeros(shape) for name, shape in biases.items()}
    return {name: array.astype(np.float32) for name, array in weights.items()}


def gradient(
    weights: Weights, inputs: np.ndarray, batch: Batch, noise: np.ndarray, price: float
) -> tuple[float, Weights]:
    """The loss of a batch, and its slope along each weight.

    The loss is the price of the codes, plus the surprise at each answer over its gap, plus the
    surprise at each outcome, for each row. One head sees the sum and the product of two codes.
    """
    w, slopes, layers, size = weights, {}, [inputs], len(inputs)
    for k in range(3):
        layers.append(layers[-1] @ w[f"w{k}"] + w[f"b{k}"])
        if k < 2:
            np.maximum(layers[-1], 0, out=layers[-1])
    codes = layers[-1] + noise
    early, late, own = np.split(codes @ w["sides"], 3, axis=1)
    first, second = early[batch.before], late[batch.after]
    summed = np.maximum(first + second + w["gaps"][batch.gap], 0)
    paired, single = (
        summed + first * second,
        np.maximum(own[batch.acts] + w["actions"][batch.acted], 0),
    )
    lost, errors = _surprise(
        paired @ w["answers"] + batch.prior, batch.answer, 1 / (size * (batch.gap + 1))
    )
    unpaid, misses = _surprise(
        single @ w["outcomes"] + w["usual"], batch.outcome, np.full(len(single), 1 / size)
    )

    slopes["answers"], slopes["outcomes"], slopes["usual"] = (
        paired.T @ errors,
        single.T @ misses,
        misses.sum(0),
    )
    pull, push = errors @ w["answers"].T, misses @ w["outcomes"].T * (single > 0)
    through = pull * (summed > 0)
    slopes["gaps"] = _sums(batch.gap, through, LONGEST_GAP)
    slopes["actions"] = _sums(batch.acted, push, len(w["actions"]))
    ends = (
        (batch.before, through + pull * second),
        (batch.after, through + pull * first),
        (batch.acts, push),
    )
    back = np.hstack([_sums(rows, values, size) for rows, values in ends])
    slopes["sides"] = codes.T @ back
    back = back @ w["sides"].T + 2 * price / size * layers[-1]
    for k in 2, 1, 0:
        slopes[f"w{k}"], slopes[f"b{k}"] = layers[k].T @ back, back.sum(axis=0)
        back = back @ w[f"w{k}"].T * (layers[k] > 0) if k else back
    return lost + unpaid + price / size * float(np.sum(layers[-1] ** 2)), slopes


def _surprise(
    log_odds: np.ndarray, truth: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The weighted cross-entropy, and its slope along the log-odds."""
    errors, at = softmax(log_odds), (np.arange(len(truth)), truth)
    loss = -float(np.log(errors[at]) @ weight)
    errors[at] -= 1
    return loss, errors * weight[:, None].astype(errors.dtype)


def _sums(group: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    entries = np.ones(len(group), values.dtype), group, np.arange(len(group) + 1)
    return csc_array(entries, (size, len(group))) @ values
