"""Imports run one way, learners cannot reach the truth, and importing stays quick."""

import ast
import graphlib
import subprocess
import sys

import pytest

import decoders
from tests.locations import ROOT

# A row imports only from itself and from the rows before it.
LAYERS = {
    "decoders": "support data sources model encoders verdict abstraction methods "
    "decoding|low_rank estimator|report __init__",
    "bmdp_gym": "support emissions model wrappers|envs simulation corruption recording "
    "__init__ agents|theory experiments cli __main__",
}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for package in LAYERS
    for path in (ROOT / package).rglob("*.py")
}


def imported_by(tree):
    """Our modules that a file imports anywhere, inside functions too."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                options = [[alias.name, f"{alias.name}.__init__"] for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases, level=level):
                assert level == 0, "relative imports would escape these tests"
                parts = [f"{module}.{alias.name}" for alias in aliases]
                options = [[p, f"{p}.__init__", module, f"{module}.__init__"] for p in parts]
            case _:
                continue
        for names in options:
            yield from [name for name in names if name in TREES][:1]


IMPORTS = {module: set(imported_by(tree)) for module, tree in TREES.items()}


def imports_from(prefix):
    return [(m, i) for m, imported in IMPORTS.items() if m.startswith(prefix) for i in imported]


def names_used(prefix):
    """Every attribute taken, name imported and string written in some modules."""
    for module, tree in TREES.items():
        for node in ast.walk(tree) if module.startswith(prefix) else ():
            match node:
                case (
                    ast.Attribute(attr=name) | ast.Constant(value=str(name)) | ast.alias(name=name)
                ):
                    yield name


def test_there_is_no_import_circle():
    graphlib.TopologicalSorter(IMPORTS).prepare()


@pytest.mark.parametrize("package", LAYERS)
def test_layers_import_only_from_below(package):
    rows = enumerate(LAYERS[package].split())
    rank = {name: k for k, row in rows for name in row.split("|")}
    inside = [pair for pair in imports_from(package) if pair[1].startswith(package)]
    assert inside
    assert [(m, i) for m, i in inside if rank[i.split(".")[1]] > rank[m.split(".")[1]]] == []


@pytest.mark.parametrize("package", LAYERS)
def test_few_modules_lie_loose(package):
    assert len(list((ROOT / package).glob("*.py"))) <= 5


def test_the_world_uses_only_what_decoders_offer():
    offered = (
        "__init__",
        "support.",
        "data.",
        "model.",
        "sources.minari.",
        "report.__init__",
        "low_rank",
    )
    allowed = ("bmdp_gym", *(f"decoders.{name}" for name in offered))
    assert [pair for pair in imports_from("bmdp_gym") if not pair[1].startswith(allowed)] == []
    taken = {
        node.attr
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "decoders"
    }
    assert "decode" in taken and taken <= set(decoders.__all__)


def test_decoders_know_nothing_of_the_world():
    assert [pair for pair in imports_from("decoders") if pair[1].startswith("bmdp_gym")] == []
    forbidden = {"infos", "latent_state", "env_spec", "recover_environment"}
    assert forbidden & set(names_used("decoders")) == set()


def test_agents_never_look_behind_the_environment():
    allowed = "bmdp_gym.agents.", "bmdp_gym.support.", "bmdp_gym.simulation.limits", "decoders."
    assert [
        pair for pair in imports_from("bmdp_gym.agents") if not pair[1].startswith(allowed)
    ] == []
    truths = {"latent_state", "latent_states", "model", "emission", "decoding", "BlockMDP"}
    assert truths & set(names_used("bmdp_gym.agents")) == set()


@pytest.mark.parametrize("package", LAYERS)
def test_importing_loads_nothing_slow(package):
    slow = {"h5py", "matplotlib", "minari", "numba", "pyarrow", "scipy", "sklearn", "torch"}
    code = f"import sys, {package}; print(*{slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
