import os

import pytest
from hypothesis import HealthCheck, settings

# Test processes run side by side, so each keeps to one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def minari_store(tmp_path, monkeypatch):
    """Give each test an empty Minari store, so that none touches the user's."""
    store = tmp_path / "minari"
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(store))
    return store


@pytest.fixture
def little_memory(monkeypatch):
    """A function that makes logs of more than so many rows large, and their chunks small."""

    def limit(rows, chunk_bytes=1 << 14):
        monkeypatch.setattr("decoders.data.streaming.HELD_BYTES", 1)
        monkeypatch.setattr("decoders.data.streaming.HELD_ROWS", rows)
        monkeypatch.setattr("decoders.data.stored.CHUNK_BYTES", chunk_bytes)

    return limit
