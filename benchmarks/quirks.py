"""Estimates from logs with quirks.

Each run draws an MDP (3 to 5 states, 2 to 6 observations each, 2 or 3 actions, 4 to 12 steps) and
logs 300 to 1,500 episodes as a table. A quarter of the logs are clean; the others have each of ten
quirks, such as gaps or time limits, with a chance of 0.3.
The log is decoded with S not given, and `evaluate` judges one policy at its
defaults: the log's own plan, that plan inside a function, a policy that goes by the observation,
or uniform actions. Coverage is the share of 95% intervals that hold the exact value; a run that
raises is not covered. Widths are medians, and errors root mean squares, both as shares of the
horizon. The rival is weighted importance sampling on the same log, told the true propensities.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import decoders
from benchmarks.harness import Row
from bmdp_gym import agents

QUIRKS = (
    "fixed end",
    "time limits",
    "missing last observations",
    "gaps",
    "any row order",
    "copies",
    "skewed logger",
    "unusual minority",
    "step-dependent rewards",
    "hidden state",
)
POLICIES = ("own plan", "own plan in a function", "policy by observation", "uniform policy")
RUNS, FIRST_SEED = 600, 10_000


@dataclass(frozen=True)
class World:
    """A process whose full state z is a kind of episode, a hidden bit and a visible state.

    Attributes:
        start, visible: The chance of beginning in each z, and its visible state.
        moves, ends: (Z, A, Z) and (Z, A).
        pays, costs: The chance of a reward of 1 as (H, Z, A), and what is always lost, (Z, A).
        emission: (S, n).
        logger: (Z, A).
    """

    start: np.ndarray
    visible: np.ndarray
    moves: np.ndarray
    ends: np.ndarray
    pays: np.ndarray
    costs: np.ndarray
    emission: np.ndarray
    logger: np.ndarray

    def value(self, chances):
        """The exact return of a policy, given as (H, n, A)."""
        value = np.zeros(len(self.start))
        for pays, by_context in zip(self.pays[::-1], chances[::-1], strict=False):
            q = pays - self.costs + (1 - self.ends) * (self.moves @ value)
            value = ((self.emission @ by_context)[self.visible] * q).sum(axis=1)
        return self.start @ value


def draw_world(quirks, rng):
    states, actions, each, horizon = rng.integers([3, 2, 2, 4], [6, 4, 7, 13])
    kind, bit, visible = np.indices((2, 2, states)).reshape(3, -1)
    is_hidden, minority = "hidden state" in quirks, 0.1 * ("unusual minority" in quirks)
    moves = rng.dirichlet(np.full(states, 0.5), (2, states, actions))[kind, visible][..., visible]
    sets_bit = is_hidden * rng.beta(0.5, 0.5, (2, actions))[bit][..., None]
    moves = moves * np.where(bit, sets_bit, 1 - sets_bit) * (kind[:, None, None] == kind)
    start = rng.dirichlet(np.ones(states))[visible] * np.where(kind, minority, 1 - minority)
    pays = rng.random((2, states, actions))[bit, visible] * np.ones((horizon, 1, 1))
    if "step-dependent rewards" in quirks:
        steps = np.arange(horizon)
        shapes = steps >= rng.integers(1, horizon), steps / horizon, rng.random(horizon)
        share = shapes[rng.integers(3)][:, None, None]
        pays = (1 - share) * pays + share * rng.random((states, actions))[visible]
    logger = np.full((len(kind), actions), 1 / actions)
    if "skewed logger" in quirks:  # which sees the hidden bit
        logger = 0.3 * logger + 0.7 * rng.dirichlet([0.5] * actions, (2, states))[bit, visible]
    weights = np.kron(np.eye(states), np.ones(each)) * rng.uniform(0.3, 1, states * each)
    return World(
        start * (bit == 0),
        visible,
        moves,
        rng.choice([0, 0.3]) * rng.random((states, actions))[visible] ** 2,
        pays,
        3 * kind[:, None] * rng.random(actions),
        weights / weights.sum(axis=1, keepdims=True),
        logger,
    )


def draw_log(world, quirks, rng):
    """A table with a row for each step."""
    n, horizon = rng.integers(300, 1500), len(world.pays)

    def sample(chances):
        return (rng.random((n, 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(axis=1)

    def observe(z):
        seen = sample(world.emission[world.visible[z]]).astype(float)
        return np.where(rng.random(n) < 0.04 * ("gaps" in quirks), np.nan, seen)

    limit = np.full(n, horizon)
    if "time limits" in quirks:
        limit = np.minimum(rng.integers(1, 2 * horizon, n), horizon)
    z, is_running, steps = sample(world.start), np.ones(n, bool), []
    seen = observe(z)
    for step in range(horizon):
        action = sample(world.logger[z])
        ended = rng.random(n) < world.ends[z, action]
        ended |= "fixed end" in quirks and step + 1 == horizon
        row = {"episode": np.arange(n), "time": np.full(n, step), "observation": seen}
        row |= {"action": action, "propensity": world.logger[z, action]}
        row["reward"] = (rng.random(n) < world.pays[step, z, action]) - world.costs[z, action]
        z = sample(world.moves[z, action])
        row["next_observation"] = seen = observe(z)
        row |= {"terminated": ended, "truncated": ~ended & (step + 1 == limit)}
        steps.append({name: column[is_running] for name, column in row.items()})
        is_running &= ~ended & (step + 1 < limit)
    log = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    if "copies" in quirks:  # of all episodes, or of some
        times = np.where(rng.random(n) < rng.choice([0.3, 1]), 4, 1)[log["episode"]]
        log = {name: column.repeat(times) for name, column in log.items()}
        log["episode"] += n * (np.arange(times.sum()) - (times.cumsum() - times).repeat(times))
    if "missing last observations" in quirks:
        del log["next_observation"]
    order = np.lexsort((log["time"], log["episode"]))
    order = rng.permutation(order) if "any row order" in quirks else order
    columns = {name: pa.array(column[order], from_pandas=True) for name, column in log.items()}
    return pa.table({k: v.cast("int64") if "obs" in k else v for k, v in columns.items()})


def draw_case(seed):
    """The quirks, the world, its log with and without propensities, and the horizon to judge."""
    rng = np.random.default_rng(seed)
    is_clean = rng.random() < 0.25
    quirks = [quirk for quirk in QUIRKS if rng.random() < 0.3 and not is_clean]
    world = draw_world(quirks, rng)
    full = draw_log(world, quirks, rng)
    # Nothing else in a log can make up for what the logger alone saw.
    has_propensities = rng.random() < 0.5 or {"hidden state", "skewed logger"} <= set(quirks)
    log = full if has_propensities else full.drop_columns("propensity")
    return quirks, world, log, full, len(world.pays) + ("fixed end" in quirks) * rng.choice([0, 3])


def draw_policy(name, world, log, abstraction, horizon, rng):
    """The policy as `evaluate` takes it, and its exact value."""
    n_contexts, n_actions = world.emission.shape[1], world.logger.shape[1]
    if name == "uniform policy":
        return None, world.value(np.full((horizon, n_contexts, n_actions), 1 / n_actions))
    if name == "policy by observation":
        policy = dict(enumerate(rng.integers(n_actions, size=n_contexts).tolist())).__getitem__
        table = [[policy(x) for x in range(n_contexts)]] * len(world.pays)
    else:
        plan = agents.plan(log, abstraction, horizon=horizon)
        policy = plan if name == "own plan" else lambda x, step: plan(x, step)
        table = [plan.act(np.arange(n_contexts), step) for step in range(len(world.pays))]
    return policy, world.value(np.eye(n_actions)[np.array(table)])


def one_run(seed, rival=True):
    """The run's labels, and whether each method covers, its width and its error."""
    quirks, world, log, full, horizon = draw_case(seed)
    name, rng = POLICIES[seed % len(POLICIES)], np.random.default_rng([seed, 1])
    results = np.tile([0, np.inf, np.inf], (1 + rival, 1))
    try:
        with warnings.catch_warnings(action="ignore"):
            log = decoders.read(log)
            abstraction = decoders.decode(log, seed=seed)
            policy, exact = draw_policy(name, world, log, abstraction, horizon, rng)
            methods = (log, "auto"), (full, "importance sampling")
            for result, (source, method) in zip(results, methods, strict=False):
                found = agents.evaluate(source, policy, abstraction, horizon=horizon, method=method)
                sizes = np.array([found.high - found.low, found.value - exact]) / len(world.pays)
                result[:] = found.low <= exact <= found.high, *sizes
    except ValueError as error:
        print(f"seed {seed}: {error}")
    return ["all", *(quirks or ["clean"]), name], results


def run():
    labels, results = zip(*map(one_run, range(FIRST_SEED, FIRST_SEED + RUNS)), strict=True)
    runs = {
        label: np.array(results)[[label in own for own in labels]]
        for label in ("all", "clean", *QUIRKS, *POLICIES)
    }
    least_covered = min(runs, key=lambda label: runs[label][:, 0, 0].mean())
    widest = max(runs, key=lambda label: np.median(runs[label][:, 0, 1]))
    for label, why in ("all", ""), (least_covered, " (least covered)"), (widest, " (widest)"):
        chosen = runs[label]
        yield Row(
            f"{label.capitalize()}{why}, {len(chosen)} runs",
            *(
                f"covers {covers.mean():.1%}, width {np.median(width):.3f}, "
                f"error {np.sqrt(np.mean(error**2)):.3f}"
                for covers, width, error in chosen.transpose(1, 2, 0)
            ),
        )
