import numpy as np
import pytest

import decoders
from decoders import Episodes, decode, misclassification
from decoders.data.log import Log
from decoders.data.vectors import Layout
from decoders.methods.vectors.decoder import sampled_features

torch = pytest.importorskip("torch")
nn = torch.nn
QUICK = {"method": "neural", "effort": 0.05, "verdict": False}


def parity_log(n_steps, seed=0):
    """Action 1 flips the state, which shows only as the product of three signs."""
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=n_steps)
    state = np.r_[0, action.cumsum()] % 2
    signs = rng.choice([-1, 1], (n_steps + 1, 8))
    signs[:, 0] = signs[:, 1] * signs[:, 2] * (2 * state - 1)
    return Episodes.from_arrays([signs + rng.normal(0, 0.1, signs.shape)], [action]), state


@pytest.fixture(scope="module")
def log():
    return parity_log(600)[0]


@pytest.fixture(scope="module")
def learned():
    return decode(parity_log(2_000)[0], method="neural", effort=0.25, verdict=False)


def test_it_finds_a_state_that_no_linear_map_shows(learned):
    fresh, state = parity_log(500, seed=1)
    assert (learned.method, learned.n_states) == ("neural", 2)
    assert learned.encoder.network is not None
    assert misclassification(state, learned.predict(fresh.observations)) < 0.02


def test_its_file_is_arrays_alone(learned, log, tmp_path):
    learned.save(tmp_path / "saved")
    loaded = decoders.load(tmp_path / "saved")
    assert (loaded.predict_proba(log.observations) == learned.predict_proba(log.observations)).all()
    assert loaded.unseen(np.full((1, 8), 30.0)).all()


def test_the_inverse_model_ignores_what_actions_do_not_move():
    rng = np.random.default_rng(0)
    state = np.r_[0, (action := rng.integers(2, size=1_000))]
    vectors = rng.normal(0, [0.1, 5, 5], (1_001, 3)) + np.outer(state, [1, 0, 0])
    log = Episodes.from_arrays([vectors], [action])
    found = decode(log, 2, method="inverse-model", effort=0.2, verdict=False)
    assert misclassification(state, found.predict(vectors)) < 0.02


def test_the_seed_fixes_the_result_and_the_callers_generator_is_untouched(log):
    def weights(seed):
        found = decode(log, 2, seed=seed, **QUICK | {"method": "inverse-model"})
        return found.encoder.network.dense[0][0]

    before = torch.get_rng_state()
    first = weights(0)
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(3)
    assert (first == weights(0)).all() and (first != weights(1)).any()


@pytest.mark.parametrize("shape", [(7,), (12, 12, 3), (21, 31), (2, 12, 13)])
def test_numpy_runs_the_built_in_network_as_pytorch_does(shape):
    from decoders.methods.neural.backbones import BuiltIn

    rng = np.random.default_rng(0)
    log = Episodes.from_arrays(rng.integers(256, size=(1, 21, *shape), dtype=np.uint8))
    layout = Layout.of(log.observations)
    network = BuiltIn(sampled_features(layout, log.observations, Log(log), rng), layout)
    assert bool(network.convolutions) == (len(shape) > 1)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=torch.Generator())
    vectors = layout.vectors(log.observations)
    expected = network(torch.from_numpy(network.inputs(vectors))).detach().numpy()
    assert expected.std() > 0.01
    assert network.kept()(vectors) == pytest.approx(expected, abs=1e-4)


class Product(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(1, 3)

    def forward(self, x):
        return self.layer(x[:, :3].prod(dim=1, keepdim=True))


def test_a_users_network_is_copied_trained_and_needed_again_to_load(log, tmp_path):
    network = Product()
    weights = network.layer.weight.clone()
    found = decode(log, network=network, **QUICK)
    assert torch.equal(network.layer.weight, weights)
    found.save(path := tmp_path / "saved")
    fresh, state = parity_log(200, seed=1)
    loaded = decoders.load(path, network=Product())
    assert misclassification(state, loaded.predict(fresh.observations)) == 0
    with pytest.raises(ValueError, match="network="):
        decoders.load(path)
    with pytest.raises(ValueError, match="not like the one"):
        decoders.load(path, network=nn.Linear(2, 2))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"network": "resnet"}, "must be a torch.nn.Module"),
        ({"network": nn.Linear(3, 2)}, r"fails on a batch of shape \(2, 8\)"),
        ({"network": nn.Flatten(0)}, "one row for each"),
        ({"device": "abacus"}, "cannot use the device 'abacus'"),
        ({"effort": 0}, "positive"),
    ],
)
def test_bad_settings_are_refused(log, keywords, message):
    with pytest.raises(ValueError, match=message):
        decode(log, **QUICK | keywords)


@pytest.mark.parametrize("n_steps", [1, 30])
def test_a_tiny_log_without_actions_is_too_little(n_steps):
    log = Episodes.from_arrays(np.random.default_rng(0).normal(size=(1, n_steps + 1, 3)))
    assert decode(log, method="neural", effort=0.05).verdict.outcome == "too little data"
