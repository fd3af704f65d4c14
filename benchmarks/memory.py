"""States with memory.

`decode(memory=True)` is told nothing. Each figure is the worst of 5 layouts or seeds, or of 3 on
MiniGrid, with the range of the states found and the most processor seconds, the verdict included.
Accuracy is that of `filter` on 10,000 fresh steps, and a return that of `plan`. The rooms are those
of `bmdp compare`. Rivals ran on the first seed alone. `stacked` and `baum-welch` are told the true
number of states, and are left out where they take minutes or cannot read the observations. "Without
memory" is `decode` at its defaults. An automaton has 6 states and 4 letters, and a log 20,000
letters. Its figure is our lead in held-out nats a letter over the best of 10 starts of hmmlearn's
`CategoricalHMM`, told S and chosen on the training letters.
"""

import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row
from bmdp_gym.agents import plan
from bmdp_gym.experiments import PROBLEMS
from bmdp_gym.experiments.comparison.trial import WITH_MEMORY
from decoders.model.inference import infer
from decoders.model.latent_model import LatentModel

SEEDS = range(100, 105)
PICTURE = Path(__file__).parents[1] / "docs" / "memory.png"
STACKED, BOTH = ["stacked"], ["stacked", "baum-welch"]
ROOMS = {"room": BOTH, "room-large": STACKED, "room-slippery": STACKED}
ROOMS |= {"room-vectors": [], "room-digits": []}
BLOCKS = [
    {"n_states": 4, "n_contexts": 20},
    {"n_states": 8, "n_contexts": 400},
    {"n_states": 5, "emission": "gaussian", "noise": 0.3},
]


def accuracy_of(found, fresh):
    states = found.filter(fresh.episodes).argmax(axis=1)
    return decoders.accuracy(fresh.latent_states, states)


def room(name, seed):
    problem = PROBLEMS[name]
    log, fresh = problem.log(seed), problem.fresh(seed)
    return log.episodes, len(np.unique(log.latent_states)), lambda found: accuracy_of(found, fresh)


def true_filter(name, seed):
    """The accuracy of the filter that knows the model."""
    model, fresh = PROBLEMS[name].make_env(seed).unwrapped.model, PROBLEMS[name].fresh(seed)
    tables = model.reward, 0 * model.reward, model.start, model.terminal, 0 * model.reward + 1e9
    evidence = np.equal.outer(fresh.observations, model.emission.looks)
    known = LatentModel(model.transition, *tables)
    beliefs = infer(known, evidence, fresh.episodes, fresh.actions, smooth=False).beliefs
    return decoders.accuracy(fresh.latent_states, beliefs.argmax(axis=1))


def t_maze(length, seed):
    env = gym.make("bmdp_gym/TMaze-v0", length=length, horizon=length + 2, instance_seed=seed)
    log = bmdp_gym.simulate(env, 400, seed=seed).episodes

    def earned(found):
        policy = plan(log, found, horizon=length + 2)
        return bmdp_gym.simulate(env, 100, policy=policy, seed=seed + 50).returns.mean()

    return log, 2 * length + 5, earned


def first_card(_, seed):
    """POPGym's `RepeatFirstEasy`: name the suit of a deck's first card at each of the others."""
    rng = np.random.default_rng(seed)
    decks = np.array([rng.permutation(52) % 4 for _ in range(492)])
    seen, fresh, named = decks[100:], decks[:100], rng.integers(4, size=(392, 51))
    paid = np.where(named == seen[:, :1], 1, -1) / 51
    log = decoders.Episodes.from_arrays(seen, named, paid, [True] * 392)

    def earned(found):
        policy = plan(log, found, horizon=51)
        return 2 * np.mean([policy.act(fresh[:, t], t) == fresh[:, 0] for t in range(51)]) - 1

    return log, 16, earned


def minigrid(task, seed):
    from minigrid.wrappers import ImgObsWrapper

    env = ImgObsWrapper(gym.make(task[0]))
    horizon, rng, runs = env.unwrapped.max_steps, np.random.default_rng(seed), []

    def play(policy):
        seen, taken, paid, ends = [env.reset(seed=int(rng.integers(2**31)))[0]], [], [], [False]
        while not any(ends):
            taken.append(policy(seen[-1], len(taken)))
            observation, reward, *ends, _ = env.step(taken[-1])
            seen.append(observation)
            paid.append(float(reward))
        return np.array(seen), taken, paid, ends[0]

    while sum(len(run[1]) for run in runs) < task[1]:
        runs.append(play(lambda *_: int(rng.integers(env.action_space.n))))
    log = decoders.Episodes.from_arrays(*zip(*runs, strict=True))

    def earned(found):
        policy = plan(log, found, horizon=horizon)
        return np.mean([sum(play(policy)[2]) for _ in range(50)])

    return log, None, earned


def measured(case, problem, setting, rivals, remark=lambda scores: "", seeds=SEEDS):
    scores, sizes, seconds, others = [], [], [], []
    for seed in seeds:
        log, n_states, score = problem(setting, seed)
        start = time.process_time()
        found = decoders.decode(log, memory=True, seed=seed)
        seconds.append(time.process_time() - start)
        scores.append(score(found))
        sizes.append(found.n_states)
        for rival in [*rivals, None] if seed == SEEDS[0] else []:
            told, settings = (n_states, WITH_MEMORY[rival]) if rival else (None, {})
            other = decoders.decode(log, told, seed=seed, verdict=False, **settings)
            others.append(f"{f'`{rival}`' if rival else 'without memory'} {score(other):.2f}")
    states = " to ".join(map(str, sorted({min(sizes), max(sizes)})))
    ours = f"{min(scores):.3f}{remark(scores)}; {states} states; {max(seconds):.1f} s"
    return Row(case, ours, "; ".join(others))


def lead_on_automaton(is_deterministic, seed):
    """The letter fixes a deterministic automaton's next state, and not a hidden Markov model's."""
    from hmmlearn.hmm import CategoricalHMM

    rng, state, letters = np.random.default_rng(seed), np.zeros(200, int), []
    emission, following = rng.dirichlet([0.5] * 4, 6), rng.integers(6, size=(6, 4))
    moves = rng.dirichlet([0.2] * 6, 6)
    for _ in range(200):
        letters.append((emission[state].cumsum(1) < rng.random((200, 1))).sum(1))
        drawn = (moves[state].cumsum(1) < rng.random((200, 1))).sum(1)
        state = following[state, letters[-1]] if is_deterministic else drawn
    seen, fresh = map(decoders.Episodes.from_arrays, np.split(np.transpose(letters), 2))
    found = decoders.decode(seen, memory=True, seed=seed, verdict=False)
    shown = np.eye(4)[seen.observations].T @ found.smooth(seen) + 1e-3
    evidence, action = (shown / shown.sum(axis=0))[fresh.observations], np.zeros(fresh.n_steps, int)
    ours = infer(found.latent_model, evidence, fresh, action, smooth=False).log_likelihoods.sum()
    seen, fresh = ((one.observations[:, None], one.lengths + 1) for one in (seen, fresh))
    settings = {"n_features": 4, "n_iter": 100, "tol": 0.1, "implementation": "scaling"}
    rivals = [CategoricalHMM(6, random_state=k, **settings).fit(*seen) for k in range(10)]
    return (ours - max(rivals, key=lambda one: one.score(*seen)).score(*fresh)) / len(fresh[0])


def draw_room(seed=SEEDS[0]):
    """The room beside the graph of the decoded states, which is laid out from that graph alone."""
    from matplotlib.figure import Figure
    from scipy.linalg import orthogonal_procrustes
    from scipy.sparse.csgraph import shortest_path

    found = decoders.decode(PROBLEMS["room"].log(seed).episodes, memory=True, seed=seed)
    palette = np.array(["#0072B2", "#E69F00", "#009E73", "#CC79A7"])
    following, size = found.transition.argmax(axis=2), found.n_states
    squares = shortest_path(np.eye(size)[following].sum(axis=1) > 0, directed=False) ** 2
    centring = np.eye(size) - 1 / size
    spread, axes = np.linalg.eigh(-centring @ squares @ centring)
    places = axes[:, -2:] * np.sqrt(spread[-2:])
    up_and_right = (places[following[:, [1, 0]]] - places[:, None]).mean(axis=0)
    places = places @ orthogonal_procrustes(up_and_right, np.eye(2))[0]

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    looks = PROBLEMS["room"].make_env(seed).unwrapped.model.emission.looks
    left.scatter(np.arange(48) % 8, -(np.arange(48) // 8), 1_300, palette[looks], marker="s")
    left.set(title="The room: a step shows one colour", xlim=(-0.6, 7.6), ylim=(-5.6, 0.6))
    for ends in following.T:
        right.plot(*np.stack([places, places[ends]]).transpose(2, 0, 1), color="0.6", zorder=0)
    right.scatter(*places.T, 170, palette[found.predict_proba(range(4)).argmax(axis=0)])
    right.set_title(f"The {size} decoded states, and their moves")
    for panel in left, right:
        panel.set_aspect("equal")
        panel.axis("off")
    figure.savefig(PICTURE, dpi=90)


def run():
    warnings.simplefilter("ignore", UserWarning)  # of plans on the rivals' states
    draw_room()  # which also loads the kernels
    for name, rivals in ROOMS.items():
        if name != "room-slippery":
            yield measured(f"`{name}`, accuracy", room, name, rivals)
            continue
        best = np.array([true_filter(name, seed) for seed in SEEDS])
        behind = lambda s, best=best: f", at most {max(best - s):.3f} behind the true model"  # noqa: E731
        yield measured(f"`{name}`, accuracy", room, name, rivals, behind)
    for length, rivals in (1, BOTH), (10, BOTH), (50, []):
        yield measured(
            f"`TMaze`, corridor of {length}, 400 episodes, return", t_maze, length, rivals
        )
    yield measured("Repeat the first card, 20,000 steps, return", first_card, None, BOTH)
    added = 0
    for keywords in BLOCKS:
        for seed in SEEDS:
            env = gym.make("bmdp_gym/Random-v0", instance_seed=seed, **keywords)
            log = bmdp_gym.simulate(env, 100, seed=seed).episodes
            added += decoders.decode(log, memory=True, verdict=False).has_memory
    yield Row("Exact block MDPs that gain a memory", f"{added} of {len(BLOCKS) * len(SEEDS)}")
    for task in [("DoorKey-5x5", 40_000), ("MemoryS7", 100_000)] if find_spec("minigrid") else []:
        case = f"`{task[0]}`, partial view, {task[1]:,} steps, return"
        setting = f"minigrid:MiniGrid-{task[0]}-v0", task[1]
        yield measured(case, minigrid, setting, [], seeds=SEEDS[:3])
    for kind in ["deterministic", "hidden Markov"] if find_spec("hmmlearn") else []:
        leads = [lead_on_automaton(kind == "deterministic", seed) for seed in SEEDS]
        yield Row(f"A random automaton, {kind}", f"{min(leads):+.4f} to {max(leads):+.4f}", "0")
