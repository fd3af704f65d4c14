import gc
import os

import pytest
from hypothesis import HealthCheck, settings

# Test processes run side by side, so each keeps to one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Frequent collections would walk over all the large libraries again and again.
gc.set_threshold(50_000, 20, 20)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The manual's examples take longest, so they must not be left for the end."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(autouse=True)
def minari_store(tmp_path, monkeypatch):
    """Give each test an empty Minari store, so that none touches the user's."""
    store = tmp_path / "minari"
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(store))
    return store


@pytest.fixture(autouse=True)
def short_training(request, monkeypatch):
    """Most tests only need the small network to do no harm, which a short training shows too."""
    if not request.node.get_closest_marker("trains"):
        monkeypatch.setattr("decoders.methods.vectors.network.MOST_UPDATES", 150)


@pytest.fixture
def little_memory(monkeypatch):
    """A function that makes logs of more than so many rows large, and their chunks small."""

    def limit(rows, chunk_bytes=1 << 14):
        monkeypatch.setattr("decoders.data.streaming.HELD_BYTES", 1)
        monkeypatch.setattr("decoders.data.streaming.HELD_ROWS", rows)
        monkeypatch.setattr("decoders.data.stored.CHUNK_BYTES", chunk_bytes)

    return limit
