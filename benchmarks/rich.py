"""Accuracy on observations that never repeat.

`decode` has its default settings, and is not told the number of states. Rewards are withheld,
since they give states away. Accuracy is on 100 new episodes, and is the worst of the instances.
k-means is given the true number of states, 10 starts and the first instance. The digits are
learned from the `train` images. Memory is the peak of a process that also simulates the data.
The rows named after problems of `bmdp compare` give the median of 5 seeds.
"""

import dataclasses

import gymnasium as gym
from sklearn.cluster import KMeans

import bmdp_gym
import decoders
from benchmarks.harness import Row, in_new_process, peak_gigabytes
from bmdp_gym.experiments import compare

VECTORS = {"emission": "hadamard", "dimension": 64}
DISTRACTORS = {
    "59 loud distractors": VECTORS | {"distractors": 59, "distractor_kind": "loud"},
    "10 flipping bits": VECTORS
    | {"distractors": 10, "distractor_kind": "flipping", "distractor_scale": 3.0},
    "59 flipping bits": VECTORS | {"distractors": 59, "distractor_kind": "flipping"},
}
PROBLEMS = [
    *(
        f"{world}-{form}"
        for world in ("multi-maze", "periodic-cart")
        for form in ("noisy", "shuffled")
    ),
    *("distracted-log", "sticky-vectors", "cart-pole", "pendulum"),
]


def make(name, instance, **keywords):
    return gym.make(f"bmdp_gym/{name}-v0", instance_seed=instance, **keywords)


def log_of(env, episodes, seed):
    return dataclasses.replace(bmdp_gym.simulate(env, episodes, seed=seed).episodes, rewards=None)


def accuracy(predict, env):
    fresh = bmdp_gym.simulate(env, 100, seed=10_000)
    return 1 - decoders.misclassification(fresh.latent_states, predict(fresh.observations))


def k_means_accuracy(env):
    def flat(observations):
        return observations.reshape(len(observations), -1)

    model = KMeans(env.unwrapped.model.n_states, n_init=10, random_state=0)
    model.fit(flat(log_of(env, 500, 0).observations))
    return accuracy(lambda observations: model.predict(flat(observations)), env)


def worst(case, scores, detail=""):
    measured = f"{min(scores):.4f} (worst of {len(scores)}{detail})"
    return Row(case, measured)


def grid_images():
    env = make("GridWorld", 0, emission="image")
    log = log_of(env, 2_300, 0)
    found = decoders.decode(log)
    return log.n_steps, found.n_states, accuracy(found.predict, env), peak_gigabytes()


def variants():
    for problem in PROBLEMS:
        rows = compare(problem, ["auto", "kmeans"], seeds=5).summary()
        ours, rival = (f"{row[row['score'] + '_median']:.2f}" for row in rows)
        yield Row(f"`{problem}`, {rows[0]['score']}", ours, f"k-means {rival}")


def run():
    yield from variants()
    for case, keywords in DISTRACTORS.items():
        envs = [make("Random", instance, **keywords) for instance in range(5)]
        found = [decoders.decode(log_of(env, 500, seed)) for seed, env in enumerate(envs)]
        scores = [accuracy(one.predict, env) for one, env in zip(found, envs, strict=True)]
        detail = f"; 5 states found in {sum(one.n_states == 5 for one in found)}"
        detail += f"; k-means {k_means_accuracy(envs[0]):.2f}"
        yield worst(f"64 dimensions, 50,000 steps, {case}", scores, detail)

    same, unseen = [], []
    for instance in range(5):
        env = make("Digits", instance, noise=1.0, split="train")
        found = decoders.decode(log_of(env, 500, instance))
        same.append(accuracy(found.predict, env))
        unseen.append(accuracy(found.predict, make("Digits", instance, noise=1.0, split="test")))
    baseline = k_means_accuracy(make("Digits", 0, noise=1.0, split="train"))
    yield worst("`Digits`, noise 1, 50,000 steps", same, f"; k-means {baseline:.2f}")
    yield worst("The same on unseen images", unseen)

    steps, n_states, score, gigabytes = in_new_process(grid_images)
    case = f"32 × 32 noisy images of the grid world, {steps:,} steps"
    yield Row(case, f"{score:.4f} ({n_states} states)")
    yield Row("Its memory", f"{gigabytes:.2f} GB")

    for case, keywords in {
        "Gaussian noise 0.4": {"emission": "gaussian", "noise": 0.4, "dimension": 20},
        "5% of the bits wrong": {"emission": "bernoulli", "noise": 0.05, "dimension": 40},
    }.items():
        env = make("Random", 0, **keywords)
        found = decoders.decode(log_of(env, 500, 0))
        errors = f"{found.expected_error:.3f} and {1 - accuracy(found.predict, env):.3f}"
        yield Row(f"States that overlap, {case}: claimed and actual error", errors)
