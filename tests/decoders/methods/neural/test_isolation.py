"""Decoding neither depends on the caller's PyTorch settings nor changes what the caller owns."""

import copy
import pickle
import random
from contextlib import contextmanager

import numpy as np
import pytest

import decoders
from decoders import Episodes, decode, misclassification

torch = pytest.importorskip("torch")
nn = torch.nn
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]

rng = np.random.default_rng(0)
STATE = np.r_[0, rng.integers(2, size=400)]  # the last action
VECTORS = rng.normal(0, 0.1, (401, 3)) + STATE[:, None]
LOG = Episodes.from_arrays([VECTORS], [STATE[1:]])


def decoded(network=None, **keywords):
    """The baseline always keeps its network, and trains it as `neural` does."""
    settings = {"method": "inverse-model", "effort": 0.2, "verdict": False} | keywords
    return decode(LOG, 2, network=network, **settings)


def moved(network, **keywords):
    """The names of the weights and statistics that differ in the trained copy."""
    before = {name: x.numpy().copy() for name, x in network.state_dict().items()}
    after = decoded(network, **keywords).encoder.network.weights
    return {name for name in before if (before[name] != after[name]).any()}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield


@pytest.mark.parametrize("affine", [True, False])
def test_frozen_layers_keep_their_statistics(affine):
    network = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, affine=affine))
    assert moved(network.requires_grad_(False)) == set()
    network.extend([nn.Linear(4, 4), nn.BatchNorm1d(4)])
    names = moved(network)
    assert {name[0] for name in names} == {"2", "3"} and "3.running_mean" in names


def test_a_layer_in_evaluation_mode_learns_but_keeps_its_statistics():
    network = nn.Sequential(nn.BatchNorm1d(3).eval(), nn.BatchNorm1d(3, affine=False))
    names = moved(network)
    assert {"0.weight", "1.running_mean"} <= names and "0.running_mean" not in names


def test_a_frozen_part_drops_nothing_out():
    modes = []
    frozen = nn.Sequential(nn.Linear(3, 4), nn.Dropout()).requires_grad_(False)
    frozen[1].register_forward_pre_hook(lambda layer, _: modes.append(layer.training))
    decoded(nn.Sequential(frozen, nn.Linear(4, 4)))
    assert modes and not any(modes)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.cell = nn.Linear(1, 2), nn.GRU(2, 4, batch_first=True)

    def forward(self, x):
        return self.cell(self.first(x[..., None]))[0]


@pytest.mark.parametrize("device", DEVICES)
def test_gradients_pass_through_a_frozen_recurrent_layer(device):
    network = Recurrent()
    network.cell.requires_grad_(False)
    assert moved(network, device=device) == {"first.weight", "first.bias"}


@pytest.mark.parametrize("device", DEVICES)
def test_the_users_own_network_is_unchanged(device, tmp_path):
    network = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).bfloat16()
    before = copy.deepcopy(network.state_dict())
    decoded(network, device=device).save(tmp_path / "saved")
    decoders.load(tmp_path / "saved", network=network).predict(VECTORS)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert all(part.training for part in network.modules())
    assert all(x.requires_grad and x.grad is None for x in network.parameters())


class Noisy(nn.Linear):
    """Draws random numbers in evaluation mode too."""

    def forward(self, x):
        return super().forward(x + 0.01 * torch.randn_like(x))


def generators():
    states = [torch.get_rng_state(), *torch.cuda.get_rng_state_all()]
    numpy = pickle.dumps(np.random.get_state())  # noqa: NPY002
    return [state.tolist() for state in states], numpy, random.getstate()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["neural", "inverse-model"])
def test_no_generator_is_disturbed(method, device):
    network, before = Noisy(3, 4), generators()
    decoded(network, method=method, device=device).predict(VECTORS)
    assert generators() == before


def test_devices_that_are_not_in_use_are_not_reseeded(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    decoded()
    assert seeds == []


@contextmanager
def default_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "float64": default_float64,
    "autocast": lambda: torch.autocast("cpu"),
    "default_device": lambda: torch.device("meta"),
}


def settings():
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return *modes, torch.is_autocast_enabled("cpu"), torch.zeros(1).dtype, torch.zeros(1).device


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("method", ["neural", "inverse-model"])
@pytest.mark.parametrize("is_users", [False, True])
def test_the_callers_settings_change_nothing_and_are_kept(setting, method, is_users):
    network = nn.Linear(3, 4) if is_users else None
    expected = decoded(network, method=method)
    with SETTINGS[setting]():
        before = settings()
        found = decoded(network, method=method)
        assert (found.predict_proba(VECTORS) == expected.predict_proba(VECTORS)).all()
        assert settings() == before
    assert (found.predict_proba(VECTORS) == expected.predict_proba(VECTORS)).all()


class Shifted(nn.Sequential):
    """Has a constant that is no buffer, and makes another as it runs."""

    def __init__(self, dtype=None):
        super().__init__(nn.Linear(3, 4, dtype=dtype), nn.BatchNorm1d(4, dtype=dtype))
        self.shift = torch.ones(3, dtype=dtype)

    def forward(self, x):
        return super().forward(x - self.shift + torch.ones(3).to(x.device))


def assert_round_trip(network, path, device):
    found = decoded(network, device=device)
    found.save(path)
    for abstraction in found, decoders.load(path, network=network):
        assert misclassification(STATE, abstraction.predict(VECTORS)) == 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_network_of_any_precision_trains_and_loads(dtype, device, tmp_path):
    for network in nn.Linear(3, 4, dtype=dtype), Shifted(dtype):
        assert_round_trip(network, tmp_path / type(network).__name__, device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("setting", ["inference_mode", "float64"])
def test_a_network_made_under_the_callers_settings_trains_and_loads(setting, device, tmp_path):
    with SETTINGS[setting]():
        assert_round_trip(Shifted(), tmp_path / "saved", device)
