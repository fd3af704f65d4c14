"""Recipes: TOML files that say how to make a dataset."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.corruption.damage import check_settings
from bmdp_gym.emissions import keywords_of
from bmdp_gym.envs.naming import is_own, make_env
from bmdp_gym.recording.datasets import record_corrupted
from decoders.support.files import PathLike

if TYPE_CHECKING:
    from minari import MinariDataset

FORMAT = 1
MAX_BYTES = 10**7
REQUIRED = {"dataset_id": str, "env": str, "episodes": int}
OPTIONAL = {
    "format": int,
    "description": str,
    "seed": int,
    "horizon": int,
    "keywords": dict,
    "block": dict,
    "corrupt": dict,
}
TYPE_NAMES = {str: "text", int: "a whole number", dict: "a table"}
# tomllib needs time and memory that grow with the square of the parts of a dotted key.
ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


def read_recipe(path: PathLike) -> dict[str, Any]:
    path = Path(path)
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path} is too large for a recipe, which has at most {MAX_BYTES:,} bytes")
    try:
        text = data.decode("utf-8-sig")
        if ENDLESS_KEY.search(text):
            raise ValueError("a key has more than 32 parts")
        recipe = tomllib.loads(text)
        check_integers(recipe)
        check_recipe(recipe)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a valid recipe: {error}") from None
    return recipe


def check_integers(value: Any) -> None:
    """TOML's integers have 64 bits, but tomllib reads any."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            check_integers(part)
    elif isinstance(value, int) and value.bit_length() > 64:
        raise ValueError("a whole number has more than 64 bits")


def check_recipe(recipe: dict[str, Any]) -> None:
    if recipe.get("format", FORMAT) != FORMAT:
        raise ValueError(f"it has format {recipe['format']!r}, and this release reads {FORMAT}")
    types = REQUIRED | OPTIONAL
    for key, value in recipe.items():
        if key not in types:
            raise ValueError(f"unknown key {key!r}; the keys are {', '.join(types)}")
        if type(value) is not types[key]:
            raise ValueError(f"{key} must be {TYPE_NAMES[types[key]]}, not {value!r}")
    if missing := [key for key in REQUIRED if key not in recipe]:
        raise ValueError(f"it needs {', '.join(missing)}, above the first table")
    if not recipe["env"].isprintable():
        raise ValueError(f"env must be a name on one line, not {recipe['env']!r}")
    if ":" in recipe["env"]:
        raise ValueError("env may not name a module, because importing it would run its code")
    known = keywords_of(corrupt_rollouts)
    if unknown := [key for key in recipe.get("corrupt", {}) if key not in known]:
        raise ValueError(f"unknown key corrupt.{unknown[0]}; the keys are {', '.join(known)}")
    check_settings(**known | recipe.get("corrupt", {}))


def record_recipe(recipe: dict[str, Any], *, overwrite: bool = False) -> "MinariDataset":
    """Make the dataset of a recipe from `read_recipe`."""
    corruption = recipe.get("corrupt")
    keywords = recipe.get("keywords", {})
    if "horizon" in recipe and is_own(recipe["env"]):
        if keywords.get("horizon", recipe["horizon"]) != recipe["horizon"]:
            raise ValueError(
                f"two horizons are given, {recipe['horizon']} and {keywords['horizon']}"
            )
        keywords = keywords | {"horizon": recipe["horizon"]}  # so that it can lengthen, too
    with make_env(recipe["env"], keywords, recipe.get("block")) as env:
        return record_corrupted(
            env,
            recipe["dataset_id"],
            None if corruption is None else keywords_of(corrupt_rollouts) | corruption,
            overwrite=overwrite,
            **{
                key: recipe[key]
                for key in ("episodes", "seed", "horizon", "description")
                if key in recipe
            },
        )
