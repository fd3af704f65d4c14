"""Sticky Gaussian sensors, against hmmlearn.

10,000 readings of a hidden Markov model that stays with the chance 0.95. Accuracy of smoothing on
fresh readings: the mean of 3 models, the worst, and processor seconds. `decode` is told nothing.
`GaussianHMM`, run where it is installed, is told S, that covariances are diagonal and that states
are sticky, and keeps the likeliest of 5 starts.
"""

import time
from importlib.util import find_spec

import numpy as np

import decoders
from benchmarks.harness import Row

SEEDS, STARTS, STEPS, STAY = range(100, 103), 5, 10_000, 0.95
# States, sensors, the usual distance of two means, the spread of log-variances, and idle sensors.
CASES = {
    "3 states, 1 sensor": (3, 1, 3, 0, 0),
    "6 states, 3 sensors": (6, 3, 3, 0, 0),
    "12 states, 8 sensors": (12, 8, 4, 0, 0),
    "4 states that differ only in variance": (4, 4, 0, 1.5, 0),
    "6 states, 3 sensors among 20 idle ones": (6, 3, 3, 0, 20),
}


def true_model(n_states, width, distance, spread, idle, seed):
    from hmmlearn.hmm import GaussianHMM

    rng, model = np.random.default_rng(seed), GaussianHMM(n_states)
    leaving = rng.dirichlet(np.ones(n_states), n_states) * (1 - np.eye(n_states))
    model.transmat_ = STAY * np.eye(n_states) + (1 - STAY) * leaving / leaving.sum(1, keepdims=True)
    model.startprob_ = np.full(n_states, 1 / n_states)
    draws = np.pad(rng.normal(size=(2, n_states, width)), [(0, 0), (0, 0), (0, idle)])
    model.means_ = draws[0] * distance / np.sqrt(2 * width)
    model.covars_ = np.exp(draws[1] * spread / np.sqrt(2))
    return model


def ours(readings, n_states, seed):
    found = decoders.decode([readings], seed=seed)
    return lambda fresh: found.smooth([fresh])


def rival(readings, n_states, seed):
    from hmmlearn.hmm import GaussianHMM

    settings = {"n_iter": 100, "tol": 0.1, "implementation": "scaling", "init_params": "smc"}
    fits = [GaussianHMM(n_states, random_state=k, **settings) for k in range(STARTS)]
    for fit in fits:
        fit.transmat_ = 0.9 * np.eye(n_states) + 0.1 / n_states
        fit.fit(readings)
    return max(fits, key=lambda fit: fit.score(readings)).predict_proba


def run():
    if find_spec("hmmlearn") is None:
        return
    ours(true_model(3, 2, 3, 0, 0, 0).sample(2_000, 0)[0], None, 0)  # which loads the kernels
    for case, settings in CASES.items():
        runs, best = {ours: [], rival: []}, []
        for seed in SEEDS:
            model = true_model(*settings, seed)
            (readings, _), (fresh, truth) = (model.sample(STEPS, seed + k) for k in (0, 1_000))
            best.append(decoders.accuracy(truth, model.predict_proba(fresh).argmax(axis=1)))
            for method, results in runs.items():
                start = time.process_time()
                states = method(readings, model.n_components, seed)(fresh).argmax(axis=1)
                results.append((decoders.accuracy(truth, states), time.process_time() - start))
        yield Row(f"{case}; the true model {np.mean(best):.2f}", *map(shown, runs.values()))


def shown(results):
    scores, seconds = np.transpose(results)
    return f"{scores.mean():.2f} ({scores.min():.2f}), {seconds.mean():.1f} s"
