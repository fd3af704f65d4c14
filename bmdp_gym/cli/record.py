"""`bmdp record`."""

from typing import Annotated, Any

import typer

from bmdp_gym.cli import options
from bmdp_gym.recording.recipes import read_recipe, record_recipe


def command(
    env: Annotated[
        str,
        typer.Argument(
            metavar="ENV", help="A name from `bmdp envs`, a Gymnasium id, or RECIPE.toml."
        ),
    ],
    dataset_id: Annotated[
        str | None, typer.Argument(metavar="DATASET_ID", help="Such as my-project/uniform-v0.")
    ] = None,
    episodes: Annotated[int | None, typer.Option(help="How many episodes to run.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes the episodes. The default is 0.")] = None,
    horizon: Annotated[
        int | None, typer.Option(help="Steps in an episode; for other environments, at most.")
    ] = None,
    settings: options.Settings = None,
    block: options.BlockSettings = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Record the uniform policy as a Minari dataset.

    With a recipe, whatever else is given replaces the recipe's own value.
    """
    is_recipe = env.lower().endswith(".toml")
    recipe: dict[str, Any] = read_recipe(env) if is_recipe else {"env": env}
    given = {"dataset_id": dataset_id, "episodes": episodes, "seed": seed, "horizon": horizon}
    recipe |= {key: value for key, value in given.items() if value is not None}
    if "dataset_id" not in recipe or "episodes" not in recipe:
        raise ValueError("give ENV DATASET_ID --episodes N, or the path of a recipe (.toml)")
    keywords = options.parse_settings(settings)
    if horizon is None and "horizon" in keywords and "horizon" in recipe:
        recipe["horizon"] = keywords["horizon"]
    recipe["keywords"] = recipe.get("keywords", {}) | keywords
    if block:
        recipe["block"] = recipe.get("block", {}) | options.parse_settings(block)
    print(options.describe_dataset(record_recipe(recipe, overwrite=overwrite)))
