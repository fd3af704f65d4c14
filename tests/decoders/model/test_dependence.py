import numpy as np
import pytest

from decoders.model.dependence import refined, split_evidence


def test_the_evidence_for_a_split_is_that_of_an_urn():
    # Against fair coins, two urns of weight 1 each give two equal outcomes with chance 1/2 · 3/4.
    outcome = np.array([0, 0, 1, 1])
    found = split_evidence(np.zeros(4, int), outcome, outcome, np.ones(1))
    assert found.item() == pytest.approx(2 * np.log(0.375 / 0.25))


def test_the_true_cause_is_taken_and_its_echo_is_not():
    rng = np.random.default_rng(0)
    group, cause, noise = rng.integers(3, size=(3, 4000))
    chance = 0.1 + 0.1 * group + 0.25 * cause
    outcome = rng.random(4000) < chance
    causes = {"noise": noise, "echo": np.where(rng.random(4000) < 0.7, cause, noise), "it": cause}
    chosen, found = refined(group, 1 * outcome, causes, np.arange(4000))
    assert chosen == ["it"]
    np.testing.assert_allclose(found, np.where(outcome, chance, 1 - chance), atol=0.06)
    assert refined(group, 1 * outcome, causes, np.arange(4000), notable=1)[0] == []
