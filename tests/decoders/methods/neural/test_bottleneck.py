import pytest

torch = pytest.importorskip("torch")

from decoders.methods.neural import bottleneck  # noqa: E402
from decoders.methods.neural.training import Batch  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield


def test_the_divergence_is_that_from_the_standard_gaussian():
    mean, log_variance = torch.randn(2, 5, 3)
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(
        normal(mean, log_variance.exp().sqrt()), normal(0, 1)
    )
    torch.testing.assert_close(bottleneck.divergence(mean, log_variance), expected.sum(dim=1))


def test_the_codebook_finds_clusters_and_moves_in_training_only():
    codebook, centres = bottleneck.Codebook(3, 1), torch.tensor([[10.0], [20.0], [40.0]])
    for _ in range(100):
        codebook(centres.repeat(20, 1))
    torch.testing.assert_close(codebook.eval()(centres + 2), centres, atol=0.01, rtol=0)


def codes_at_the_head(model, outputs, progress):
    seen, steps = [], torch.arange(len(outputs) - 1)
    hook = model.before.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    zeros = torch.zeros(len(steps))
    model(
        outputs, Batch(steps, steps % 2, torch.full((len(steps), 2), 0.5), zeros, zeros, progress)
    )
    hook.remove()
    return seen[0]


def test_the_codes_become_noisy_and_then_discrete_and_still_pass_gradients():
    model = bottleneck.BottleneckedInverseModel(6, n_codes=2, n_actions=2, n_entries=3)
    outputs = torch.randn(50, 6)
    assert torch.equal(codes_at_the_head(model, outputs, 0), model.codes(outputs))
    noisy = codes_at_the_head(model, outputs, 0.3)
    assert (noisy - model.codes(outputs)).std() > 0.5 and len(noisy.unique(dim=0)) == 50
    discrete = codes_at_the_head(model, outputs, 1)
    assert (discrete[:, None] - model.codebook.entries).norm(dim=2).min(dim=1).values.max() < 1e-5
    assert torch.autograd.grad(discrete.sum(), model.codes.bias)[0].tolist() == [50, 50]
