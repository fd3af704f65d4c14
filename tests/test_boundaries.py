"""The learner cannot reach the truth, and importing stays quick."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def names_used(folder):
    """Every module imported, attribute taken and string written in a package's code."""
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match node:
                case ast.Import(names=aliases):
                    yield from (alias.name.partition(".")[0] for alias in aliases)
                case ast.ImportFrom(module=str(module)):
                    yield module.partition(".")[0]
                case ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                    yield name


def test_decoders_know_nothing_of_the_world():
    forbidden = {"bmdp_gym", "infos", "latent_state", "env_spec", "recover_environment"}
    assert forbidden & set(names_used("decoders")) == set()


def test_agents_never_look_behind_the_environment():
    assert {"latent_state", "model"} & set(names_used("bmdp_gym/agents")) == set()


@pytest.mark.parametrize("package", ["bmdp_gym", "decoders"])
def test_importing_loads_nothing_slow(package):
    code = f"import sys, {package}; print(*{{'numba', 'matplotlib', 'sklearn'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
