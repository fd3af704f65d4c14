"""Accuracy on observations that never repeat.

`decode` has its default settings, and is not told the number of states. Rewards are withheld,
since they give states away. Accuracy is on 100 new episodes, and is the worst of 5 instances.
`pca-kmeans` is told the number of states. The digits are learned from the `train` images. Memory is
the peak of a process that also simulates the data. For `unseen`, a random state is cut out of each
of 5 logs.
"""

import dataclasses

import gymnasium as gym
import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row, in_new_process, peak_gigabytes
from bmdp_gym.experiments import PROBLEMS

LEFT_OUT = ["loud", "flipping", "multi-maze-noisy", "door-key"]


def make(name, instance, **keywords):
    return gym.make(f"bmdp_gym/{name}-v0", instance_seed=instance, **keywords)


def log_of(env, episodes, seed):
    return dataclasses.replace(bmdp_gym.simulate(env, episodes, seed=seed).episodes, rewards=None)


def accuracy(predict, env):
    fresh = bmdp_gym.simulate(env, 100, seed=10_000)
    return 1 - decoders.misclassification(fresh.latent_states, predict(fresh.observations))


def digits(instance):
    """Our accuracy and the rival's, on the images of the log and on others."""
    envs = [make("Digits", instance, noise=1.0, split=split) for split in ("train", "test")]
    log = log_of(envs[0], 500, instance)
    found = decoders.decode(log), decoders.decode(log, 10, method="pca-kmeans", verdict=False)
    return [[accuracy(one.predict, env) for one in found] for env in envs]


def grid_images():
    env = make("GridWorld", 0, emission="image")
    log = log_of(env, 2_300, 0)
    found = decoders.decode(log)
    return log.n_steps, found.n_states, accuracy(found.predict, env), peak_gigabytes()


def flagged(problem, seed):
    """The shares of a left-out state's observations, and of the others, that `unseen` flags."""
    log, fresh = problem.log(seed), problem.fresh(seed)
    absent = np.random.default_rng(seed).choice(
        np.intersect1d(log.latent_states, fresh.latent_states)
    )
    steps = np.logical_and(*log.episodes.before_and_after(log.latent_states != absent))
    pairs = np.stack(log.episodes.before_and_after(log.observations), axis=1)[steps]
    rest = decoders.Episodes.from_arrays(pairs, log.actions[steps, None])
    flags = decoders.decode(rest, verdict=False).unseen(fresh.observations)
    is_known = np.isin(fresh.latent_states, log.latent_states) & (fresh.latent_states != absent)
    return flags[fresh.latent_states == absent].mean(), flags[is_known].mean()


def run():
    for name in LEFT_OUT:
        new, known = np.mean([flagged(PROBLEMS[name], seed) for seed in range(5)], axis=0)
        yield Row(f"`unseen` on `{name}`: a left-out state, the others", f"{new:.1%}, {known:.1%}")
    scores = np.min([digits(instance) for instance in range(5)], axis=0)
    cases = "`Digits`, noise 1, 50,000 steps", "The same on unseen images"
    for case, (ours, rival) in zip(cases, scores, strict=True):
        yield Row(case, f"{ours:.3f}", f"`pca-kmeans` {rival:.3f}")

    steps, n_states, score, gigabytes = in_new_process(grid_images)
    case = f"32 × 32 noisy images of the grid world, {steps:,} steps"
    yield Row(case, f"{score:.3f} with {n_states} states, in {gigabytes:.2f} GB")

    for case, keywords in {
        "Gaussian noise 0.4": {"emission": "gaussian", "noise": 0.4, "dimension": 20},
        "5% of the bits wrong": {"emission": "bernoulli", "noise": 0.05, "dimension": 40},
    }.items():
        env = make("Random", 0, **keywords)
        found = decoders.decode(log_of(env, 500, 0))
        errors = f"{found.expected_error:.3f} and {1 - accuracy(found.predict, env):.3f}"
        yield Row(f"States that overlap, {case}: claimed and actual error", errors)
