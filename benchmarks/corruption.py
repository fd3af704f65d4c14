"""Decoding under random corruption.

A point gives the shares of episodes that are corrupted, and of their contexts and actions that are
replaced. Two states: 100 contexts, T = 30, ε = 0.35; 15 points of 16 runs vary each share around
(0.7, 0.2, 0.2). Eight: `Random`, 1,000 contexts, T = 400, 4 runs. H is 100, rewards are withheld,
and S is told unless "chosen". The AUC is `episode_reliability`'s, in runs with errors up to 0.1.
"""

import dataclasses
from collections import defaultdict
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

import decoders
from benchmarks.harness import Row
from benchmarks.two_state import mean_error, measure
from bmdp_gym import simulate
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.envs import BlockEnv
from bmdp_gym.experiments import Sweep, two_state
from bmdp_gym.experiments.attacks import BROKEN, DECODERS
from bmdp_gym.theory.contexts import decoding_error, without_rewards

RATES = ("delta1", "delta2", "delta3")
SWEEPS = [Sweep.over(rate, (0.1, 0.3, 0.5, 0.7, 0.9), **two_state.CORRUPTED) for rate in RATES]
POINTS = (0.7, 0.2, 0.7), (0.7, 0.5, 0.2)
CHANCE = {"error": 0.5, "auc": 0.5, "true_auc": 0.5}


def trial(method, seed, episodes, horizon, epsilon, delta1, delta2, delta3):
    env = BlockEnv("TwoState", horizon, epsilon=epsilon, instance_seed=seed)
    clean = simulate(env, episodes, seed=seed)
    rollouts = corrupt_rollouts(clean, episodes=delta1, contexts=delta2, actions=delta3, seed=seed)
    data = without_rewards(rollouts)
    abstraction = decoders.decode(data, 2, seed=seed, verdict=False, **DECODERS[method])
    row = CHANCE | {"error": decoding_error(env.model, abstraction)}
    if method == "robust" and delta1:
        corrupted = rollouts.touched.episodes
        odds = true_log_odds(env.model, rollouts, delta2, delta3)
        row["true_auc"] = roc_auc_score(corrupted, odds)
        if abstraction.episode_reliability is not None:
            row["auc"] = roc_auc_score(corrupted, 1 - abstraction.episode_reliability)
    return row


def true_log_odds(model, rollouts, context_rate, action_rate):
    """How much likelier each episode is if corrupted, with replacements taken as independent."""
    labels = model.decoding[rollouts.observations].reshape(len(rollouts.lengths), -1)
    actions = rollouts.actions.reshape(len(labels), -1)

    def confusion(size, rate):
        return np.where(np.eye(size), 1 - rate, rate / (size - 1))

    def log_likelihood(context_rate, action_rate):
        seen = confusion(model.n_states, context_rate)
        moves = np.einsum("ab,sbt->ast", confusion(model.n_actions, action_rate), model.transition)
        forward = model.start * seen[labels[:, 0]]
        for step in range(actions.shape[1]):
            forward = np.einsum("es,est->et", forward, moves[actions[:, step]])
            forward *= seen[labels[:, step + 1]]
        return np.log(forward.sum(axis=1))

    return log_likelihood(context_rate, action_rate) - log_likelihood(0, 0)


def rivals(errors):
    return "two-phase {two-phase:.3f}, plain {plain:.3f}".format(**errors)


def eight_state_row(case, repeats=2, **damage):
    """Besides the usual rivals, `auto` chooses S, and `told` decodes the clean episodes alone."""
    errors = defaultdict(float)
    for seed in range(repeats):
        env = BlockEnv("Random", 100, n_states=8, n_contexts=1_000, instance_seed=seed)
        clean = simulate(env, 400, seed=seed)
        clean = dataclasses.replace(clean, rewards=np.zeros_like(clean.rewards))
        rollouts = corrupt_rollouts(clean, seed=seed, **damage)
        data = without_rewards(rollouts)
        decode = partial(decoders.decode, seed=seed, verdict=False)
        found = {method: decode(data, 8, **settings) for method, settings in DECODERS.items()}
        found["chosen"] = decode(data)
        if not rollouts.touched.episodes.all():
            found["told"] = decode(data.select(~rollouts.touched.episodes), 8)
        for method, abstraction in found.items():
            errors[method] += decoding_error(env.model, abstraction) / repeats
    measured = "{robust:.3f}; S chosen {chosen:.3f}".format(**errors)
    told = f", told the clean episodes {errors['told']:.3f}" if "told" in errors else ""
    return Row(f"8 states, error {case}", measured, rivals(errors) + told)


def run(repeats=16):
    results = measure(trial, CHANCE, SWEEPS, tuple(DECODERS), repeats)
    parts = {
        f"at {point}": results.where(**dict(zip(RATES, point, strict=True))) for point in POINTS
    }
    for case, part in ({"over the 15 points": results} | parts).items():
        errors = {method: part.where(method=method).column("error").mean() for method in DECODERS}
        yield Row(
            f"2 states, error {case}", mean_error(part.where(method="robust")), rivals(errors)
        )

    robust = results.where(method="robust")
    succeeded = robust.column("error") <= BROKEN
    auc, true_auc = (robust.column(name)[succeeded].mean() for name in ("auc", "true_auc"))
    case = f"2 states, AUC in {succeeded.sum()} of {len(robust)} runs"
    yield Row(case, f"{auc:.3f}", f"the true model {true_auc:.3f}")
    for point in (0.5, 0.9, 0.2), (0.7, 0.5, 0.2):
        rates = dict(zip(("episodes", "contexts", "actions"), point, strict=True))
        yield eight_state_row(f"at {point}", 4, **rates)
