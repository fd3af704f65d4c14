import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from decoders import Counts
from decoders.methods.counting import factors, spectral
from decoders.methods.counting.fitting import Fitter
from tests.decoders.worlds import dirichlet, roll_out


def graph_and_states(world, rewards=None):
    counts = Counts.from_episodes(world.episodes(rewards))
    graph = Fitter.of(counts, None, 1, np.random.default_rng(0)).graph()
    return graph, world.decoding[counts.contexts.values]


def explained(embedding, states):
    """How many of the embedding's dimensions the true states account for."""
    basis = np.linalg.qr(embedding - embedding.mean(axis=0))[0]
    members = np.eye(states.max() + 1)[states]
    return np.square(basis.T @ (members / np.sqrt(members.sum(axis=0)))).sum()


def test_factors_see_far_more_of_weak_states_than_the_spectrum():
    graph, states = graph_and_states(roll_out(dirichlet(12), 100, 130, 100))
    rng = np.random.default_rng(0)
    by_factors = explained(factors.embed(graph, 8, 120, rng), states)
    assert by_factors > 2 * explained(spectral.embed(graph, 8, 12, rng), states)


@given(
    seed=st.integers(0, 1_000),
    shape=st.tuples(st.integers(1, 6), st.integers(1, 4), st.sampled_from([0.01, 1.0])),
    sizes=st.sampled_from([1, 3, 40]),
    episodes=st.sampled_from([1, 5, 300]),
    horizon=st.sampled_from([1, 30]),
    zipf=st.sampled_from([0.0, 3.0]),
    paid=st.booleans(),
)
@example(seed=0, shape=(1, 1, 1.0), sizes=3, episodes=300, horizon=30, zipf=0.0, paid=False)
def test_factors_stay_finite_on_any_data(seed, shape, sizes, episodes, horizon, zipf, paid):
    world = roll_out(dirichlet(*shape, seed), sizes, episodes, horizon, seed=seed, zipf=zipf)
    graph, _ = graph_and_states(world, world.states[:, :-1] % 2 if paid else None)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert np.isfinite(factors.embed(graph, 8, 120, np.random.default_rng(seed))).all()
