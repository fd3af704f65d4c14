"""Metastable wells, against deeptime.

20,000 frames of deeptime's potentials, where it is installed; means of 3 runs. Shown are the share
of fresh frames put with their nearest minimum (and the worst), the slowest timescale over
deeptime's on 20 times the frames, and processor seconds. `decode` with `coarsen` is told the number
of wells. So is deeptime (TICA, 100 centres, PCCA+), with a lag of 5.
"""

import time
from importlib.util import find_spec

import numpy as np

import decoders
from benchmarks.harness import Row

SEEDS, FRAMES, LAG, CENTRES = range(100, 103), 20_000, 5, 100
# The potential, its integrator, its minima, and how many coordinates of white noise are mixed in.
PRINZ = "prinz_potential", {"h": 1e-4, "n_steps": 50}, [[-0.74], [-0.22], [0.27], [0.67]]
TRIPLE = "triple_well_2d", {"h": 2e-3, "n_steps": 50}, [[-1.05, -0.04], [1.05, -0.04], [0, 1.54]]
QUADRUPLE = "quadruple_well", {"h": 2e-3, "n_steps": 50}, [[-1, -1], [-1, 1], [1, -1], [1, 1]]
CASES = {
    "Prinz's four wells, in one dimension": (*PRINZ, 0),
    "Three wells in a plane": (*TRIPLE, 0),
    "Four wells in a plane": (*QUADRUPLE, 0),
    "The same, mixed with 18 noises": (*QUADRUPLE, 18),
}


def ours(frames, n_wells, seed):
    fine = decoders.decode([frames], seed=seed)
    coarse = decoders.coarsen([frames], fine, min(n_wells, fine.n_states))
    return coarse.predict, fine.timescales.max(initial=0)


def rival(frames, n_wells, seed):
    from deeptime.clustering import KMeans
    from deeptime.decomposition import TICA
    from deeptime.markov.msm import MaximumLikelihoodMSM

    slow = TICA(LAG, var_cutoff=0.95 if frames.shape[1] > 2 else None).fit_fetch(frames)
    points = slow.transform(frames)
    cells = KMeans(CENTRES, fixed_seed=seed, n_jobs=1).fit_fetch(points[:: len(points) // 10_000])
    model = MaximumLikelihoodMSM(lagtime=LAG).fit_fetch(cells.transform(points))
    wells = np.zeros(CENTRES, int)
    wells[model.count_model.state_symbols] = model.pcca(n_wells).assignments
    return lambda fresh: wells[cells.transform(slow.transform(fresh))], model.timescales(1)[0]


def measured(potential, integrator, minima, n_noises):
    import deeptime.data

    system, minima = getattr(deeptime.data, potential)(**integrator), np.array(minima, float)

    def walk(length, seed):
        return system.trajectory(minima[:1], length, seed=seed, n_jobs=1)

    reference, runs = rival(walk(20 * FRAMES, 0), len(minima), 0)[1], {ours: [], rival: []}
    for seed in SEEDS:
        rng, places = np.random.default_rng(seed), walk(2 * FRAMES, seed)
        truth = np.linalg.norm(places[FRAMES:, None] - minima, axis=2).argmin(axis=1)
        frames = np.hstack([places, rng.normal(size=(len(places), n_noises))])
        if n_noises:
            frames = frames @ rng.normal(size=(frames.shape[1],) * 2)
        for method, results in runs.items():
            start = time.process_time()
            predict, slowest = method(frames[:FRAMES], len(minima), seed)
            accuracy = decoders.accuracy(truth, predict(frames[FRAMES:]))
            results.append((accuracy, slowest / reference, time.process_time() - start))
    return map(shown, runs.values())


def shown(results):
    scores, ratios, seconds = np.transpose(results)
    accuracy = f"{scores.mean():.3f} ({scores.min():.3f})"
    return f"{accuracy}; timescale {ratios.mean():.2f}; {seconds.mean():.1f} s"


def run():
    if find_spec("deeptime") is None:
        return
    ours(
        np.random.default_rng(0).normal(size=(2_000, 2)).cumsum(0), 2, 0
    )  # which loads the kernels
    for case, settings in CASES.items():
        yield Row(case, *measured(*settings))
