import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from gymnasium.spaces import Discrete

from bmdp_gym.experiments.isolation import CRASHED, TIMED_OUT, Isolation
from bmdp_gym.experiments.provenance import UNKNOWN, Workplace, digest

MINE = """
import importlib, os, pathlib

def die(times, guard):
    guard(60, "fallback")
    with open("deaths", "a+") as deaths:
        print(file=deaths, flush=True)
        return os._exit(1) if deaths.tell() <= times else "lived"

def hang(guard):
    guard(0.01, "fallback")
    return sum(range(10**12))  # one call, which no signal interrupts

def read(guard):
    pathlib.Path("scratch").write_text("its own")
    try:
        import absent
    except ImportError:
        pathlib.Path("scratch").read_text()
    return importlib.import_module("kit.part").K, open("k.txt").read(), os.environ.get("BMDP_K")
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text(MINE)
    yield __import__("mine")
    del sys.modules["mine"]


def test_a_kill_costs_nothing_and_a_crash_or_a_hang_one_call(mine):
    with closing(Isolation()) as sandboxes:
        assert sandboxes.call("", mine.die, 1)[:2] == ("lived", "")
        assert sandboxes.call("", mine.die, 9)[:2] == ("fallback", CRASHED)
        assert sandboxes.call("", mine.hang)[:2] == ("fallback", TIMED_OUT)


def test_every_input_of_a_call_is_stamped(mine, monkeypatch):
    Path("kit").mkdir()
    Path("kit/part.py").write_text("K = 1")
    Path("k.txt").write_text("1")
    with closing(Isolation()) as sandboxes:
        value, _, inputs = sandboxes.call("", mine.read)
        assert value == (1, "1", None)
        assert {"python", "module numpy", "module decoders", "module bmdp_gym"} <= set(inputs)

        assert str(Path.cwd()) not in str(inputs)

        def changed():
            here = Workplace.here()
            return {name.split("/")[-1] for name, old in inputs.items() if here.stamp(name) != old}

        Path("scratch").unlink()
        Path("mine.py").touch()
        assert not changed()
        for name, text in {"kit/part.py": "K = 2", "k.txt": "2", "absent.py": ""}.items():
            Path(name).write_text(text)
        monkeypatch.setenv("BMDP_K", "2")
        expected = {"module kit", "part.py", "file k.txt", "module absent", "variable BMDP_K"}
        assert changed() == expected
        assert sandboxes.call("", mine.read).inputs["file k.txt"] == UNKNOWN  # it has read both
    assert Workplace.here().stamp("file k.txt", used_at=time.time() - 3_600) == UNKNOWN


def test_inputs_are_named_without_the_users_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    work, copy = (Workplace(str(tmp_path / name), ()) for name in ("work", "copy"))
    for name in "work", "copy":
        (tmp_path / name).mkdir()
        (tmp_path / name / "k").write_text("1")
    for folder, name in ("work", "file k"), ("copy", "file ~/copy/k"):
        assert work.portable(whole := f"file {tmp_path / folder / 'k'}") == name
        assert work.stamp(name) == work.stamp(whole) != work.stamp("file absent")
    assert copy.stamp("file k") != work.stamp("file k")  # either may be the one that a run reads


def test_a_digest_follows_the_code_of_a_script_and_not_its_run():
    def defined(code):
        exec(
            f"class Map:\n    size = {code}\ndef method(): return Map()",
            found := {"__name__": "__main__"},
        )
        return digest(found["method"])

    assert defined(1) == defined(1) != defined(2)
    unused, used, first, second = (Discrete(2, seed=seed) for seed in (None, None, 1, 2))
    used.sample()
    assert digest(unused) == digest(used) and digest(first) != digest(second)


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])  # SIGTERM is not caught, like SIGKILL
def test_a_killed_comparison_leaves_nothing_behind(name, tmp_path):
    code = """
import signal, subprocess
from bmdp_gym.experiments import Problem, compare

def stuck():
    subprocess.Popen(["sh", "-c", "echo begun >&2; sleep 600"])
    return sum(range(10**12))

signal.signal(signal.SIGINT, signal.default_int_handler)
compare(Problem("stuck", stuck, score="return"), "auto", seeds=9, jobs=1)
"""
    settings = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=subprocess.PIPE, **settings
    ) as caller:
        assert caller.stderr.readline() == b"begun\n"
        caller.send_signal(getattr(signal, name))
        caller.communicate(timeout=60)  # the pipe is open while any process of theirs lives
    assert not list(tmp_path.iterdir())
