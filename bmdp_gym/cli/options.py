"""Arguments that several commands share."""

import ast
import json
from collections.abc import Iterable
from typing import Annotated, Any

import gymnasium as gym
import typer

from bmdp_gym.envs import naming

EnvName = Annotated[
    str, typer.Argument(metavar="ENV", help="A name from `bmdp envs`, or any Gymnasium id.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A keyword of the environment. Repeatable."),
]
BlockSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--block",
        metavar="KEY=VALUE",
        help="Hide a Discrete environment behind an emission, as in n_contexts=320. Repeatable.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a dataset of the same id.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the cluster of this Dask scheduler.")
]

WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_value(text: str) -> Any:
    """A JSON or Python literal, or else the text itself."""
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return text


def parse_settings(settings: Iterable[str] | None) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for setting in settings or ():
        key, _, value = (part.strip() for part in setting.partition("="))
        key = key.replace("-", "_")
        if not key.isidentifier() or not value:
            raise ValueError(f"expected KEY=VALUE, such as n_contexts=100, not {setting!r}")
        if key in keywords:
            raise ValueError(f"{key} is set twice")
        keywords[key] = parse_value(value)
    return keywords


def make_env(name: str, settings: list[str] | None, block: list[str] | None = None) -> gym.Env:
    """The environment of an `EnvName`, its `Settings` and its `BlockSettings`."""
    return naming.make_env(name, parse_settings(settings), parse_settings(block) or None)


def describe_dataset(dataset: Any) -> str:
    sizes = f"{dataset.total_episodes:,} episodes, {dataset.total_steps:,} steps"
    return f"{dataset.id}: {sizes}, in {dataset.storage.data_path.parent}"
