"""Programs that were written against a release keep working."""

from itertools import takewhile

import pytest

from tests.locations import ROOT
from tests.public_names import interface

LINES = (ROOT / "tests" / "public.txt").read_text(encoding="utf-8").splitlines()
PROMISED = {name: words.strip() for name, _, words in (line.partition(":") for line in LINES)}


def still_accepts(old, new):
    """Whether every call that fits the old parameters fits the new."""
    old, new = old.split(), new.split()

    def positional(words):
        return [word.rstrip("=") for word in takewhile(lambda word: word[0] != "*", words)]

    return (
        positional(new)[: len(positional(old))] == positional(old)
        and all(word in new or f"{word}=" in new for word in old if word != "*")
        and all(word in old for word in new if word[0] != "*" and word[-1] != "=")
    )


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("a b= c= * d= e=", True),
        ("a= b= * d=", True),
        ("a * b= d=", False),
        ("a b * d=", False),
        ("a b=", False),
        ("a b= * d= e", False),
    ],
)
def test_what_counts_as_a_break(new, fits):
    assert still_accepts("a b= * d=", new) == fits


def test_every_promise_is_kept_and_every_new_name_is_listed():
    now = interface()
    assert [name for name in PROMISED if name not in now] == []
    assert [name for name, old in PROMISED.items() if not still_accepts(old, now[name])] == []
    assert now == PROMISED, "what is listed is supported for good: see tests/public_names.py"
