"""What is public is what the manual shows."""

import inspect
import pkgutil
import re

import pytest

import bmdp_gym
import bmdp_gym.agents
import decoders
from tests.locations import ROOT

MANUAL = "\n".join(p.read_text("utf-8") for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
SHOWN = sorted(
    set(re.findall(r"(?<![\w/.\"])(?:decoders|bmdp_gym)(?:\.(?!md\b)[A-Za-z]\w*)+", MANUAL))
)
PACKAGES = decoders, bmdp_gym, bmdp_gym.agents


@pytest.mark.parametrize("name", SHOWN)
def test_what_the_manual_names_exists(name):
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_what_a_package_offers_is_in_the_manual(package):
    assert [name for name in package.__all__ if not re.search(rf"\b{name}\b", MANUAL)] == []


def public_functions():
    for package in PACKAGES:
        for name in package.__all__:
            if inspect.isfunction(thing := getattr(package, name)):
                yield thing
    for _, method in inspect.getmembers(decoders.Abstraction, inspect.isfunction):
        if not method.__name__.startswith("_"):
            yield method


@pytest.mark.parametrize("function", public_functions(), ids=lambda function: function.__qualname__)
def test_public_functions_document_their_arguments(function):
    words = set(re.findall(r"\w+", function.__doc__ or ""))
    assert set(inspect.signature(function).parameters) - {"self"} - words == set()
