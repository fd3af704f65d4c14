"""Each bound on Bellman rank, on a matrix that is much larger than the bound."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmdp_gym import BlockMDP
from bmdp_gym.agents import QClass
from bmdp_gym.theory import bellman_rank, bellman_residuals

H, MANY = 3, 40
seeds = st.integers(0, 10**6)


def model_of(name, **keywords):
    return gym.make(f"bmdp_gym/{name}-v0", horizon=H, **keywords).unwrapped.model


def random_classes(model, seed=0):
    rng, shape = np.random.default_rng(seed), (MANY, H, model.n_contexts)
    return rng.dirichlet(np.ones(model.n_actions), shape), rng.random((*shape, model.n_actions))


def test_residuals_equal_a_sum_over_all_paths():
    model = model_of("GridWorld", grid=["SG"], n_contexts=3, slip=0.5)
    policies, tables = random_classes(model)
    policy, q, f, emit = policies[0], tables[0], model.decoding, model.emission_probability
    live, total = ~model.terminal[f], 0
    for x, a, y, b, z in itertools.product(range(3), range(4), range(3), range(4), range(3)):
        chance = model.start[f[x]] * emit[x] * policy[0, x, a] * model.transition[f[x], a, f[y]]
        chance *= emit[y] * live[y] * policy[1, y, b] * model.transition[f[y], b, f[z]] * emit[z]
        total += chance * (q[1, y, b] - model.reward[f[y], b] - live[z] * q[2, z].max())
    assert bellman_residuals(model, [policy], [q], horizon=H)[1, 0, 0] == pytest.approx(total)


@pytest.mark.parametrize("kind", ["Q", "V"])
def test_the_optimal_function_has_no_residual(kind):
    model = model_of("Random", n_contexts=10)
    policies = [None, lambda x: x % 3, np.ones(10, int)]
    assert bellman_rank(model, policies, QClass.from_models([model], H), horizon=H, kind=kind) == 0


@given(seeds)
def test_a_table_has_rank_states_times_actions(seed):
    model = model_of("Random", n_states=3, n_actions=2, emission="states", instance_seed=seed)
    assert bellman_rank(model, *random_classes(model, seed), horizon=H) == 6


def test_a_low_rank_model_has_the_rank_of_its_features():
    model = model_of("LowRank", n_contexts=30, rank=4)
    policies, tables = random_classes(model)
    weights = np.random.default_rng(1).random((MANY, H, 4))
    linear = QClass.from_features(model.features, weights, model.n_actions)
    assert bellman_rank(model, policies, linear, horizon=H) == 4
    assert bellman_rank(model, policies, tables, horizon=H, kind="V") == 4
    assert bellman_rank(model, policies, tables, horizon=H) == MANY


def test_occupancies_of_few_dimensions_bound_the_rank():
    # Only the first action matters, and policies differ only there: occupancies mix three vectors.
    rng = np.random.default_rng(0)
    model = BlockMDP(rng.dirichlet(np.ones(20), (20, 3)), rng.random((20, 3)), np.eye(20)[0])
    policies, tables = random_classes(model)
    policies[:, 1:] = policies[0, 1:]
    occupancies = np.array([model.occupancy(policy, H)[-1].ravel() for policy in policies])
    assert np.linalg.matrix_rank(occupancies) == 3
    assert bellman_rank(model, policies, tables, horizon=H) == 3


@given(seeds)
def test_only_the_v_type_of_a_block_model_ignores_the_contexts(seed):
    model = model_of("Random", n_states=3, n_actions=2, n_contexts=60, instance_seed=seed)
    rng = np.random.default_rng(seed)
    candidates = QClass.from_decoders(rng.integers(3, size=(8, 60)), rng.random((5, H, 3, 2)))
    policies = rng.integers(2, size=(MANY, H, 60))
    assert bellman_rank(model, policies, candidates, horizon=H, kind="V") <= 3
    assert bellman_rank(model, policies, candidates, horizon=H) > 6


def random_quadratics(rng, count, size):
    roots = rng.normal(size=(count, H, size, size))
    return list(zip(-roots @ roots.mT, rng.normal(size=(count, H)), strict=True))


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_regulator_has_a_rank_quadratic_in_its_dimension(d):
    model, rng = model_of("LQR", dimension=d), np.random.default_rng(0)
    policies, functions = rng.normal(size=(MANY, H, d, d)), random_quadratics(rng, MANY, 2 * d)
    # Symmetry leaves d(d + 1)/2 + 1 of the bound d² + 1. The Q-type sees the action as well.
    assert bellman_rank(model, policies, functions, horizon=H, kind="V") == d * (d + 1) // 2 + 1
    assert bellman_rank(model, policies, functions, horizon=H) == d * (2 * d + 1) + 1
    assert bellman_rank(model, policies, [model.optimal_q(H)], horizon=H) == 0


def test_the_residuals_of_a_regulator_add_up_to_the_broken_promise():
    model = model_of("LQR")
    ((matrices, constants),) = random_quadratics(np.random.default_rng(0), 1, 4)
    gains = np.array([-np.linalg.solve(q[2:, 2:], q[2:, :2]) for q in matrices])
    lift = np.vstack([np.eye(2), gains[0]])
    promise = np.trace(lift.T @ matrices[0] @ lift) + constants[0]
    for kind in "QV":
        residuals = bellman_residuals(model, [gains], [(matrices, constants)], horizon=H, kind=kind)
        assert residuals.sum() == pytest.approx(promise - model.policy_value(gains, H))


def test_bad_input():
    model, tables = model_of("TwoState"), np.zeros((1, H, 100, 3))
    for arguments, message in [
        ((model, [], tables), "no policies"),
        ((model, [np.zeros(7, int)], tables), "must have shape"),
        ((model, [None], tables[:, :2]), "for 2 steps"),
        ((model_of("Digits"), [None], tables), "ids"),
        ((model_of("LQR"), [np.eye(2)], [([np.eye(4)] * H, [0] * H)]), "no maximum"),
    ]:
        with pytest.raises(ValueError, match=message):
            bellman_rank(*arguments, horizon=H)
