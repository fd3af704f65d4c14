"""Decoding under random corruption.

The two-state problem with 100 contexts at T = 30, H = 100, ε = 0.35, without rewards. A point is
(δ1, δ2, δ3): the shares of episodes that are corrupted, and of their contexts and actions that are
replaced. The 15 points vary each in turn over 0.1, 0.3, … 0.9, around (0.7, 0.2, 0.2). Every
decoder meets the same data and is told that there are two states; a run that raises counts as 0.5.

A run succeeds if its error is at most 0.1, and a point if half of its runs do. A point's AUC is the
mean over its successful runs, of `1 - episode_reliability` as a score for the corrupted episodes.
Beside it is the AUC, in the same runs, of the likelihood ratio under the true model, labels and
rates. The loss on clean data is over the 28 clean points of the published sweeps.
"""

import dataclasses

import numpy as np
from sklearn.metrics import roc_auc_score

import decoders
from benchmarks.harness import Row
from benchmarks.two_state import CLEAN_SWEEPS, at_most, measure
from bmdp_gym import simulate
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.envs import BlockEnv
from bmdp_gym.experiments import Sweep, two_state
from bmdp_gym.experiments.attacks import BROKEN, DECODERS
from bmdp_gym.theory.contexts import decoding_error, without_rewards

RATES = ("delta1", "delta2", "delta3")
SWEEPS = [Sweep.over(rate, (0.1, 0.3, 0.5, 0.7, 0.9), **two_state.CORRUPTED) for rate in RATES]
HALF_AND_HALF = Sweep("other", [two_state.CORRUPTED | {"delta1": 0.5, "delta2": 0.5}])
POINT_TARGETS = {(0.5, 0.5, 0.2): 0.01, (0.7, 0.2, 0.7): 0.15, (0.7, 0.5, 0.2): None}
CHANCE = {"error": 0.5, "auc": 0.5, "true_auc": 0.5}


def trial(method, seed, episodes, horizon, epsilon, delta1, delta2, delta3):
    env = BlockEnv("TwoState", horizon, epsilon=epsilon, instance_seed=seed)
    clean = simulate(env, episodes, seed=seed)
    rollouts = corrupt_rollouts(clean, episodes=delta1, contexts=delta2, actions=delta3, seed=seed)
    abstraction = decoders.decode(without_rewards(rollouts), 2, seed=seed, **DECODERS[method])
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


def error_row(case, results, target):
    errors = {method: results.where(method=method).column("error").mean() for method in DECODERS}
    case += " (two-phase {two-phase:.3f}, plain {plain:.3f})".format(**errors)
    if target is None:
        return Row(case, f"{errors['robust']:.4f}")
    return at_most(case, errors["robust"], target)


def at(results, point):
    return results.where(**dict(zip(RATES, point, strict=True)))


def auc_rows(results):
    points = {}
    for point in dict.fromkeys(
        zip(*(results.column(rate).tolist() for rate in RATES), strict=True)
    ):
        runs = at(results, point)
        succeeded = runs.column("error") <= BROKEN
        if succeeded.mean() >= 0.5:
            points[point] = [runs.column(name)[succeeded].mean() for name in ("auc", "true_auc")]
    if not points:
        yield Row("AUC of the corrupted episodes", "no point succeeds")
        return
    mean, true_mean = np.mean(list(points.values()), axis=0)
    case = f"AUC of the corrupted episodes, mean of the {len(points)} points that succeed"
    yield Row(f"{case} (true model {true_mean:.3f})", f"{mean:.3f}")
    ranked = sorted(points.items(), key=lambda item: item[1])
    for rank, (point, (auc, true_auc)) in enumerate(ranked):
        if rank == 0 or auc < 0.95:
            case = f"AUC at {'the worst point, ' * (rank == 0)}{point} (true model {true_auc:.3f})"
            yield Row(case, f"{auc:.3f}")


def run(repeats=16, clean_repeats=8):
    results = measure(trial, CHANCE, [*SWEEPS, HALF_AND_HALF], tuple(DECODERS), repeats)
    rows = [row for row in results.rows if row["sweep"] != HALF_AND_HALF.name]
    yield error_row("Mean error of the 15 points", dataclasses.replace(results, rows=rows), 0.1)
    for point, target in POINT_TARGETS.items():
        yield error_row(f"Error at {point}", at(results, point), target)
    yield from auc_rows(results.where(method="robust"))

    clean = measure(trial, CHANCE, CLEAN_SWEEPS, ("plain", "robust"), clean_repeats)
    plain, robust = (clean.where(method=name).column("error") for name in ("plain", "robust"))
    spread = (robust - plain).std() / np.sqrt(len(plain))
    case = f"Loss on clean data (plain {plain.mean():.4f}, robust {robust.mean():.4f})"
    yield at_most(case, (robust - plain).mean(), 0.003, f" ± {spread:.4f}")
    failed = sum(bool(row["failure"]) for row in results.rows + clean.rows)
    yield Row(f"Runs that raised, of {len(results) + len(clean):,}", str(failed))
