"""How many episodes it takes to decode a model: by formula, and by trying."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import decoders
from bmdp_gym.emissions import Contexts
from bmdp_gym.envs import BlockEnv
from bmdp_gym.model import BlockMDP
from bmdp_gym.simulation.playing import simulate
from bmdp_gym.support import checks
from bmdp_gym.theory import bounds
from bmdp_gym.theory.classifier import oracle_error
from bmdp_gym.theory.contexts import decoding_error, members, require_contexts, without_rewards
from bmdp_gym.theory.threshold import detection_signal
from decoders.support.progress import track

SMALLEST_ERROR = 0.001  # rarer mistakes would take too many trials to count
TRIAL_CONTEXTS, TRIAL_CONTEXTS_A_STATE = 4_000, 100  # larger models are tried in miniature
MAX_STEPS = 2_000_000  # of all the trials of one number of episodes
MAX_TRIALS = 40
GROWTH, PRECISION = 1.5, 1.06


@dataclass(frozen=True)
class EpisodesNeeded:
    """Numbers of episodes for an expected error of at most `error`, without using rewards.

    Attributes:
        estimate: Where trials of the decoder reach the error. This is the number to plan with.
        oracle: Where trials of the oracle do. It is a floor: no decoder knows as much.
        threshold: Where `detection_signal` reaches 1, or None if it is always 0.
        bound: Where `lower_bound` falls to the error, or None if it never does. Very loose.
        most_tried: `estimate` and `oracle` are None if this many episodes were not enough.
        trial_contexts: The size of the model in the trials, which is smaller than a large n.
    """

    error: float
    estimate: int | None
    oracle: int | None
    threshold: int | None
    bound: int | None
    most_tried: int
    trial_contexts: int


def episodes_needed(
    model: BlockMDP, error: float, *, horizon: int, method: str = "auto", seed: int = 0
) -> EpisodesNeeded:
    """How many episodes of the uniform policy let `method`, told S, reach an expected error."""
    require_contexts(model)
    error = checks.number("error", error, least=SMALLEST_ERROR, most=1)
    horizon = checks.whole_number("horizon", horizon, most=MAX_STEPS)
    checks.one_of("method", method, decoders.METHODS)
    small, share = miniature(model)
    trials = _Trials(small, horizon, error, checks.whole_number("seed", seed, least=0))

    def decoder_error(episodes: decoders.Episodes) -> float:
        if len(np.unique(episodes.observations)) < small.n_states:
            return 1.0
        abstraction = decoders.decode(episodes, small.n_states, method=method, seed=seed)
        return decoding_error(small, abstraction)

    most = MAX_STEPS // horizon
    start = min(max(small.n_contexts // horizon, 1), most)
    floor = fewest(trials.suffice_for(lambda data: oracle_error(small, data)), 1, start, most)
    estimate = floor and fewest(trials.suffice_for(decoder_error), floor, floor, most)

    information = bounds.context_information(model, horizon)
    signal = detection_signal(model, 1, horizon)
    return EpisodesNeeded(
        error=error,
        estimate=estimate and math.ceil(estimate / share),
        oracle=floor and math.ceil(floor / share),
        threshold=math.ceil(1 / signal - 1e-6) if signal else None,
        bound=_episodes_by_bound(model, information, horizon, error),
        most_tried=math.ceil(most / share),
        trial_contexts=small.n_contexts,
    )


def _episodes_by_bound(
    model: BlockMDP, information: np.ndarray, horizon: int, error: float
) -> int | None:
    def suffice(episodes: int) -> bool:
        return bounds.log_bound(model, information, episodes * horizon) <= math.log(error)

    return fewest(suffice, 1, 1, most=10**12, precision=1)


def fewest(
    suffice: Callable[[int], bool], least: int, start: int, most: int, precision: float = PRECISION
) -> int | None:
    """The smallest number from `least` to `most` that suffices, by growth and then bisection."""
    too_few, enough = least - 1, start
    while not suffice(enough):
        if enough == most:
            return None
        too_few, enough = enough, min(math.ceil(GROWTH * enough), most)
    while enough > max(too_few + 1, too_few * precision):
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffice(middle) else (middle, enough)
    return enough


def miniature(model: BlockMDP) -> tuple[BlockMDP, float]:
    """The model with an even sample of each state's contexts, and their share of all visits.

    With that share of the episodes, each context is visited as often as in the whole model.
    """
    fraction = max(TRIAL_CONTEXTS, TRIAL_CONTEXTS_A_STATE * model.n_states) / model.n_contexts
    if fraction >= 1:
        return model, 1.0
    kept = []
    for group in members(model):
        size = math.ceil(fraction * len(group))
        quantiles = ((np.arange(size) + 0.5) * len(group) / size).astype(int)
        kept.append(np.sort(model.emission_probability[group])[quantiles])
    shares = np.array([emission.sum() for emission in kept])
    if not shares.all():
        raise ValueError(f"state {shares.argmin()} never emits most of its contexts")
    states = np.repeat(np.arange(model.n_states), [len(emission) for emission in kept])
    contexts = Contexts(model.n_states, states, np.concatenate(kept) / shares[states])
    return model.observed_through(contexts), float(np.median(shares))


@dataclass(frozen=True)
class _Trials:
    model: BlockMDP
    horizon: int
    error: float
    seed: int

    def suffice_for(self, error_of: Callable[[decoders.Episodes], float]) -> Callable[[int], bool]:
        env = BlockEnv(self.model, self.horizon)
        # Enough contexts in all to expect some tens of mistakes, and more than one draw of luck.
        wanted = max(math.ceil(max(2_000, 25 / self.error) / self.model.n_contexts), 3)

        def suffice(episodes: int) -> bool:
            count = min(wanted, MAX_TRIALS, MAX_STEPS // (episodes * self.horizon))
            total = 0.0
            for trial in track(range(count), "Trying"):
                rollouts = simulate(env, episodes, seed=self.seed * MAX_TRIALS + trial)
                total += error_of(without_rewards(rollouts))
                if total > self.error * count:
                    return False
            return True

        return suffice
